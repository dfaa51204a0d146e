"""Each family of kernels, at the sizes, types, layouts and options where GPU code changes path.

conftest.py gives each function the cases of the area that it is named for.
"""

from gfxgate_cases import Case


def test_product(device: str, case: Case) -> None:
    case.run(device)


def test_convolution(device: str, case: Case) -> None:
    case.run(device)


def test_attention(device: str, case: Case) -> None:
    case.run(device)


def test_norm(device: str, case: Case) -> None:
    case.run(device)


def test_elementwise(device: str, case: Case) -> None:
    case.run(device)


def test_copying(device: str, case: Case) -> None:
    case.run(device)


def test_reduction(device: str, case: Case) -> None:
    case.run(device)


def test_sorting(device: str, case: Case) -> None:
    case.run(device)


def test_indexing(device: str, case: Case) -> None:
    case.run(device)


def test_resampling(device: str, case: Case) -> None:
    case.run(device)


def test_recurrent(device: str, case: Case) -> None:
    case.run(device)


def test_loss(device: str, case: Case) -> None:
    case.run(device)


def test_optimizer(device: str, case: Case) -> None:
    case.run(device)


def test_fft(device: str, case: Case) -> None:
    case.run(device)


def test_solver(device: str, case: Case) -> None:
    case.run(device)


def test_sampling(device: str, case: Case) -> None:
    case.run(device)
