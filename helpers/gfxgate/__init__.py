"""Runs PyTorch's own test suite against ROCm wheels and says whether a wheel is good."""

__version__ = "0.1.0"
