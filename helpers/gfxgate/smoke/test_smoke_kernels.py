"""Each family of kernels, at the sizes, types, layouts and options where GPU code changes path.

conftest.py gives each function the cases of the area that it is named for.
"""

from gfxgate_cases import Case


def test_product(device: str, case: Case) -> None:
    case.run(device)
