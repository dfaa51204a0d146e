"""One call of an aten operator, with its inputs as they were before it ran."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

Named = dict[str, Any]
"""Arguments or outputs, by their names in the operator's schema."""

# These update the running statistics, although their schemas do not say so.
_UPDATE_STATISTICS = ("native_batch_norm", "miopen_batch_norm", "cudnn_batch_norm")
_GRADIENTS = ("grad_input", "grad_weight", "grad_bias")


class Unchecked(Exception):
    """The call has no single right answer, or no reference. The message says which."""


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """The value, with the function applied to each item of its lists, tuples and dicts."""
    if isinstance(value, dict):
        return {name: mapped(function, item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [mapped(function, item) for item in value]
    return function(value)


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


def tensors(value: Any) -> list[Tensor]:
    return [leaf for leaf in leaves(value) if isinstance(leaf, Tensor)]


def is_inexact(value: Any) -> bool:
    """Whether it is a tensor of a floating-point or complex type."""
    return isinstance(value, Tensor) and (value.is_floating_point() or value.is_complex())


def is_plain(tensor: Tensor) -> bool:
    """Whether it is a dense tensor that holds its own values."""
    special = tensor.is_nested or tensor.is_quantized or tensor.is_meta
    ordinary = type(tensor).__torch_dispatch__ is Tensor.__torch_dispatch__
    return ordinary and tensor.layout == torch.strided and not special


@dataclass(frozen=True)
class Signature:
    """What an operator's schema says. Reading a schema is slow, so this is kept."""

    name: str
    arguments: tuple[str, ...]
    keywords: frozenset[str]
    defaults: Named
    returns: tuple[str, ...]
    written: tuple[str, ...]
    written_only: tuple[str, ...]
    """The arguments that it writes and does not also return."""


@functools.cache
def signature_of(op: Any) -> Signature:
    schema, name = op._schema, op.overloadpacket.__name__
    name = name if name.endswith("__") else name.removesuffix("_")
    arguments = tuple(one.name for one in schema.arguments)
    written = {
        one.name: set(one.alias_info.before_set)
        for one in schema.arguments
        if one.alias_info and one.alias_info.is_write
    }
    if name in _UPDATE_STATISTICS:
        written |= {"running_mean": set(), "running_var": set()}
    returned = {
        alias for one in schema.returns if one.alias_info for alias in one.alias_info.before_set
    }
    returns = [one.name or f"output {index}" for index, one in enumerate(schema.returns)]
    if name.endswith(("norm_backward", "convolution_backward")):
        returns = list(_GRADIENTS[: len(returns)])
    return Signature(
        name,
        arguments,
        frozenset(one.name for one in schema.arguments if one.kwarg_only),
        {one.name: one.default_value for one in schema.arguments if one.has_default_value()},
        tuple(returns),
        tuple(written),
        tuple(name for name, aliases in written.items() if not aliases & returned),
    )


@dataclass(frozen=True)
class Call:
    op: Any
    inputs: Named
    """The arguments that were given. Those whose memory it writes are copies from before."""
    written: Named
    """The tensors that the operator writes."""
    backward: bool = False
    """Whether autograd made the call, in a backward pass."""

    @classmethod
    def before(cls, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any] | None = None) -> Call:
        """Note a call that is about to be made."""
        signature = signature_of(op)
        given = dict(zip(signature.arguments, args, strict=False)) | dict(kwargs or {})
        written = {name: given[name] for name in signature.written if name in given}
        backward = torch._C._current_graph_task_id() != -1
        changed = {_memory(one) for one in tensors(written)}

        def kept(value: Any) -> Any:
            return _copy(value) if _memory(value) in changed else value

        return cls(op, mapped(kept, given) if changed else given, written, backward)

    @property
    def name(self) -> str:
        """The operator without its overload or in-place mark: `add` for `aten.add_.Tensor`."""
        return signature_of(self.op).name

    @property
    def on_gpu(self) -> bool:
        target = self.inputs.get("device")
        return any(one.is_cuda for one in tensors(self.inputs)) or "cuda" in str(target)

    def with_defaults(self, inputs: Named) -> Named:
        return signature_of(self.op).defaults | inputs

    def arguments(self, inputs: Named | None = None) -> tuple[list[Any], Named]:
        """The positional and keyword arguments for its own inputs, or for others like them."""
        inputs = self.inputs if inputs is None else inputs
        keywords = signature_of(self.op).keywords
        positional = [value for name, value in inputs.items() if name not in keywords]
        return positional, {name: value for name, value in inputs.items() if name in keywords}

    def returned(self, result: Any) -> list[Any]:
        """A result as a list, with an item for each return value of the schema."""
        several = len(signature_of(self.op).returns) > 1
        return list(result) if several else [result]

    def outputs(self, returned: Sequence[Any], arguments: Named) -> Named:
        """What it returned and what it wrote, by name. Each tensor of a list has its own name."""
        signature = signature_of(self.op)
        named = dict(zip(signature.returns, returned, strict=False))
        named |= {name: arguments.get(name) for name in signature.written_only}
        flat: Named = {}
        for name, value in named.items():
            if isinstance(value, list | tuple):
                flat |= {f"{name}[{index}]": item for index, item in enumerate(value)}
            elif value is not None:
                flat[name] = value
        return flat


def _memory(value: Any) -> int | None:
    plain = isinstance(value, Tensor) and is_plain(value)
    return value.untyped_storage().data_ptr() if plain else None


def _copy(value: Any) -> Any:
    """A copy with the same strides, unless its elements share memory."""
    if not isinstance(value, Tensor) or not is_plain(value):
        return value
    if 0 in value.stride():
        return value.detach().clone()
    return value.new_empty_strided(value.shape, value.stride()).copy_(value.detach())
