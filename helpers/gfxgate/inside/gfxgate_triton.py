"""The kernel that shows whether triton works. triton compiles only functions that have a file."""

# mypy: ignore-errors
import triton
import triton.language as tl


@triton.jit
def fill_with_ones(pointer):
    tl.store(pointer + tl.arange(0, 64), 1.0)
