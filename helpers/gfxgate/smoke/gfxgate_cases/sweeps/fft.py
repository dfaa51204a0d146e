"""Fourier transforms. rocFFT has a kernel for each small factor, and others for large primes."""

import torch
from torch import complex64, complex128, float32, float64

from gfxgate_cases.sweeps.operands import Operands
from gfxgate_cases.sweeps.sweep import Sweep, applying

_ROWS = (
    *((6, 60), (1, 4096), (5, 2), (33, 97), (130, 400), (3, 7 * 11 * 13), (2, 4099)),
    *((2, 2**17), (2**16 + 1, 4), (1040, 1024)),
)
_IMAGES = ((2, 12, 10), (3, 64, 64), (1, 259, 130), (2, 4, 17, 32))
_NORMS = {"norm": ("backward", "ortho", "forward")}


def _from_spectrum(new: Operands, dims: int = 1, **options: str) -> object:
    """The spectrum is one of a real signal. For any other, each library gives its own result."""
    *batch, length = new.size
    signal = torch.randn(new.size, dtype=float64)
    sides = new.size[-dims:]
    spectrum = new(
        *batch, length // 2 + 1, then=lambda _: torch.fft.rfftn(signal, sides, norm="ortho")
    )
    return torch.fft.irfftn(spectrum, sides, **options)


SWEEPS = [
    Sweep("rfft", applying(torch.fft.rfft), _ROWS, _NORMS, dtypes=[float32]),
    Sweep("irfft", _from_spectrum, _ROWS, _NORMS, dtypes=[complex64]),
    Sweep("irfft2", _from_spectrum, (*_IMAGES, (2, 9, 15)), {"dims": [2]}, dtypes=[complex64]),
    Sweep("fft", applying(torch.fft.fft), _ROWS, {"dim": (-1, -1, 0)}, dtypes=[complex64]),
    Sweep("ifft", applying(torch.fft.ifft), _ROWS[:7], _NORMS, dtypes=(complex64, complex128)),
    Sweep("rfft2", applying(torch.fft.rfft2), _IMAGES, dtypes=(float32, float64), backward=True),
    Sweep("fftn", applying(torch.fft.fftn), _IMAGES, dtypes=[complex64]),
]
