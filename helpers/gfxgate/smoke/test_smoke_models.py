"""What users run. conftest.py supplies the cases, from gfxgate_cases/models."""

from gfxgate_cases import Case


def test_model(device: str, case: Case) -> None:
    case.run(device)
