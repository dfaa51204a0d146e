"""The smoke suite runs in the torch venv, on the device that gfxgate names."""

import os

import pytest
import torch

# TF32 would turn a float32 check into one of ten bits.
torch.backends.cudnn.allow_tf32 = False


@pytest.fixture
def device() -> str:
    torch.manual_seed(0)
    return os.environ.get("PYTORCH_TESTING_DEVICE_ONLY_FOR", "cuda")
