"""A triton kernel. triton reads its source and its globals, so it needs a module of its own."""

# mypy: ignore-errors
import triton
import triton.language as tl


@triton.jit
def softmax(source, target, columns, block: tl.constexpr):
    offsets = tl.program_id(0) * columns + tl.arange(0, block)
    inside = tl.arange(0, block) < columns
    row = tl.load(source + offsets, mask=inside, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, axis=0))
    tl.store(target + offsets, powers / tl.sum(powers, axis=0), mask=inside)
