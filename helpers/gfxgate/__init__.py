"""Runs PyTorch's own test suite against ROCm wheels and says whether a wheel is good."""

from gfxgate import compat

__version__ = "0.2.0"
compat.install()
