"""Random faults: an operator that a user's program calls, a trigger that it meets, and an error."""

import itertools
import math
import random
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from gfxgate_faults import programs
from gfxgate_faults.planting import Fault, Given, operator, planted, spoiling, tensors

Condition = tuple[str, Callable[[Given], bool]]
# A fault in these would spoil the inputs of every test, and nothing would be measured.
_MAKE_INPUTS = (
    "empty",
    "zeros",
    "ones",
    "full",
    "fill",
    "zero_",
    "copy_",
    "scalar",
    "_unsafe_view",
)
_OPTIONS = """
    stride padding dilation transposed is_causal keepdim descending training train approximate
    reduction align_corners dim
""".split()
_USED_OUTPUTS = {"_scaled_dot_product_flash_attention_for_cpu": 1, "nll_loss_forward": 1}


def _matrix(tensor: Tensor) -> Tensor:
    return torch.atleast_2d(tensor)


def _last(tensor: Tensor) -> tuple[int, ...]:
    return (-1,) * int(tensor.dim())


def _one_too_large(tensor: Tensor) -> None:
    tensor[_last(tensor)] += tensor.abs().max()


_ERRORS: dict[str, Callable[[Tensor], object]] = {
    "5% too large": lambda out: out.mul_(1.05),
    "2% too small": lambda out: out.mul_(0.98),
    "shifted by a tenth of its size": lambda out: out.add_(out.abs().mean() / 10),
    "zeros in the last row": lambda out: _matrix(out)[..., -1, :].zero_(),
    "zeros in the last column": lambda out: _matrix(out)[..., -1].zero_(),
    "a tile of 16x16 is 25% too large": lambda out: _matrix(out)[..., -16:, -16:].mul_(1.25),
    "columns are rotated": lambda out: _matrix(out).copy_(_matrix(out).roll(1, -1)),
    "one NaN": lambda out: out.__setitem__(_last(out), math.nan),
    "one wrong element": _one_too_large,
    "rounded to bfloat16": lambda out: out.copy_(out.bfloat16()),
}
_ERRORS_OF_INDICES: dict[str, Callable[[Tensor], object]] = {
    "zeros in the last row": _ERRORS["zeros in the last row"],
    "columns are rotated": _ERRORS["columns are rotated"],
}


class _Recorder(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.calls: list[tuple[str, Given]] = []

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = op.name().partition("::")[2]
        plain = op.namespace == "aten" and not op.is_view and torch.Tag.inplace_view not in op.tags
        random_ = torch.Tag.nondeterministic_seeded in op.tags and "attention" not in name
        making = any(word in name for word in _MAKE_INPUTS) and "masked" not in name
        if plain and tensors(args) and not (random_ or making):
            names = [one.name for one in op._schema.arguments]
            self.calls.append((name, dict(zip(names, args, strict=False)) | (kwargs or {})))
        return op(*args, **(kwargs or {}))


def _layout(tensor: Tensor) -> str:
    if tensor.is_contiguous():
        return "contiguous"
    last = tensor.dim() == 4 and tensor.is_contiguous(memory_format=torch.channels_last)
    return "channels-last" if last else "not contiguous"


def _kind(tensor: Tensor) -> tuple[bool, bool]:
    return tensor.is_floating_point(), tensor.is_complex()


def _about(name: str, text: str, holds: Callable[[Tensor], object]) -> Condition:
    return f"{name} {text}", lambda given: any(map(holds, tensors(given.get(name))[:1]))


def _about_size(name: str, tensor: Tensor, chance: random.Random) -> Condition:
    dim = chance.choice([None, *range(-tensor.dim(), 0)])

    def size(one: Tensor) -> int:
        return int(one.numel() if dim is None else one.shape[dim] if one.dim() >= -dim else 0)

    what = "size" if dim is None else f"dimension {dim}"
    if size(tensor) == 1:
        return _about(name, f"has a {what} of 1", lambda one: size(one) == 1)
    if size(tensor) % 8 and chance.random() < 0.5:
        return _about(name, f"has a {what} that 8 does not divide", lambda one: size(one) % 8)
    limit = 1 << (size(tensor) - 1).bit_length() - 1
    return _about(name, f"has a {what} over {limit}", lambda one: size(one) > limit)


def _conditions(given: Given, chance: random.Random) -> Iterator[Condition]:
    """One of each kind that the call meets: a type, a size, a layout and an option."""
    operands = {name: found[0] for name, value in given.items() if (found := tensors(value))}
    name, first = next(iter(operands.items()))
    yield _about(name, f"is {first.dtype}", lambda one: one.dtype == first.dtype)
    if sized := [item for item in operands.items() if item[1].numel() > 1]:
        yield _about_size(*chance.choice(sized), chance)
    if laid := [item for item in operands.items() if _layout(item[1]) != "contiguous"]:
        name, tensor = chance.choice(laid)
        yield _about(name, f"is {_layout(tensor)}", lambda one: _layout(one) == _layout(tensor))
    if chosen := [one for one in _OPTIONS if one in given]:
        option = chance.choice(chosen)
        yield f"{option} is {given[option]}", lambda other: other.get(option) == given[option]


def _differs(sound: list[Tensor], spoiled: list[Tensor]) -> bool:
    """By more than the last two bits of a typical element, or of the element itself."""
    for pair in zip(sound, spoiled, strict=True):
        eps = torch.finfo(pair[0].dtype).eps if pair[0].is_floating_point() else 0
        one, other = (x.cdouble() if x.is_complex() else x.double() for x in pair)
        size = one.abs().nan_to_num(0, 0, 0)
        near = (one - other).abs() <= 2 * eps * size.clamp_min(size.mean())
        if (~near & one.isfinite()).any():
            return True
    return False


def _attempt(name: str, seed: str) -> Fault | None:
    chance = random.Random(f"fault {seed}")
    with _Recorder() as recorder:
        programs.run(seed)
    # The casts that make a program's inputs would otherwise be a third of all faults.
    calls = [call for call in recorder.calls if call[0] != "_to_copy"] or recorder.calls
    target, given = chance.choice(calls)
    op = operator(target)

    def example() -> Any:
        fresh = {
            key: value.detach() if isinstance(value, Tensor) else value
            for key, value in given.items()
        }
        for one in op._schema.arguments:
            if one.alias_info and one.name in given:
                value = given[one.name]
                fresh[one.name] = (
                    value.detach().clone()
                    if isinstance(value, Tensor)
                    else [item.detach().clone() for item in value]
                )
        result = op(**fresh)
        return fresh.get("self") if result is None else result

    sound = example()
    outputs = sound if isinstance(sound, tuple) else [sound]
    output = chance.randrange(_USED_OUTPUTS.get(target, len(outputs)))
    if not (found := tensors(outputs[output])) or found[0].dtype == torch.bool:
        return None
    errors = _ERRORS_OF_INDICES if found[0].dtype in (torch.int64, torch.int32) else _ERRORS
    error = chance.choice(list(errors))
    if found[0].is_complex() and "bfloat16" in error:
        return None
    possible = list(_conditions(given, chance))
    conditions = chance.sample(possible, min(chance.choice([1, 2]), len(possible)))

    def change(out: Tensor) -> None:
        if _kind(out) == _kind(found[0]):
            errors[error](out)

    fault = Fault(
        name,
        (target,),
        lambda other: all(holds(other) for _, holds in conditions),
        spoiling(change, output),
        example,
        f"{target}, output {output}: {error}, if {' and '.join(text for text, _ in conditions)}",
    )
    with planted(fault):
        return fault if _differs(tensors(sound), tensors(example())) else None


def fault(seed: int, number: int) -> Fault:
    """Draws until the fault changes the result of the call that it was drawn from."""
    with torch.random.fork_rng([]):
        attempts = (
            _attempt(f"random-{seed}-{number}", f"{seed} {number} {n}") for n in itertools.count()
        )
        return next(filter(None, attempts))
