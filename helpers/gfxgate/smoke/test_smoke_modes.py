"""The GPU's modes. conftest.py supplies the cases, from gfxgate_cases/modes."""

from gfxgate_cases import Case


def test_mode(device: str, case: Case) -> None:
    case.run(device)
