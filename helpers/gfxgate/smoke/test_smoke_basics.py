"""If one of these fails, nothing else is worth running.

The device check also calls them, without pytest, before every other suite on a GPU. Their
references are plain Python, so they trust no part of torch.
"""

import math

import torch

ROWS = [[math.sin(7 * row + column) for column in range(16)] for row in range(16)]


class WrongResult(AssertionError):
    """A device computed a wrong number. gfxgate knows it by this name, and no retry excuses it."""

    __module__ = "builtins"  # Messages then leave out the module, which the device check lacks.


def require_close(got: list[list[float]], expected: list[list[float]]) -> None:
    for got_row, expected_row in zip(got, expected, strict=True):
        for value, reference in zip(got_row, expected_row, strict=True):
            if not abs(value - reference) < 1e-4:
                raise WrongResult(f"got {value}, expected {reference}")


def test_copy_there_and_back(device: str) -> None:
    on_device = torch.tensor(ROWS).to(device)
    assert on_device.device.type == device
    require_close(on_device.cpu().tolist(), ROWS)


def test_elementwise(device: str) -> None:
    x = torch.tensor(ROWS, device=device)
    require_close((x * x + x).tolist(), [[value * value + value for value in row] for row in ROWS])


def test_reduction(device: str) -> None:
    total = torch.tensor(ROWS, device=device).sum().item()
    require_close([[total]], [[math.fsum(map(math.fsum, ROWS))]])


def test_matmul(device: str) -> None:
    x = torch.tensor(ROWS, device=device)
    expected = [
        [math.fsum(row[k] * ROWS[k][column] for k in range(16)) for column in range(16)]
        for row in ROWS
    ]
    require_close((x @ x).tolist(), expected)
