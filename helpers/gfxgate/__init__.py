"""Says whether a PyTorch wheel for ROCm works on an AMD GPU."""

from gfxgate import compat

__version__ = "0.2.0"
compat.install()
