"""Stand-ins for the parts of a GPU that smoke's cases use. The kernels are the CPU's."""

from contextlib import contextmanager

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = "cpu:0"
"""torch takes this for the CPU, and smoke for a GPU."""
# These take tensors from both sides.
_CROSSING = {"__getitem__", "__setitem__", "copy_", "to", "__set__"}
_CROSSING |= {"_has_compatible_shallow_copy_type"}


def tensors(value):
    return [one for one in tree_leaves(value) if isinstance(one, torch.Tensor)]


def is_placed(tensor):
    return getattr(tensor.untyped_storage(), "placed", False)


class Placement(TorchFunctionMode):
    """Follows which tensors are on DEVICE, and refuses to mix them with others, as a GPU does."""

    def __init__(self):
        super().__init__()
        self.calls_on_device = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, func.__name__
        given = tensors([args, kwargs])
        if name in ("lstm", "gru", "rnn_tanh") and not given[1].is_floating_point():
            del given[1]  # A packed sequence keeps its batch sizes on the CPU.
        placed = any(map(is_placed, given))
        if placed and name not in _CROSSING and any(x.dim() and not is_placed(x) for x in given):
            raise RuntimeError(f"{name} has tensors on the GPU and on the CPU")
        if name == "cpu":
            return args[0].clone()
        result = func(*args, **kwargs)
        if placed and isinstance(result, torch.device):
            return torch.device(DEVICE)
        words = {str(x) for x in (*args, *kwargs.values()) if isinstance(x, str | torch.device)}
        if DEVICE in words or (placed and "cpu" not in words and name != "copy_"):
            self.calls_on_device += 1
            for one in tensors(result):
                one.untyped_storage().placed = True
        return result


class Graph(TorchDispatchMode):
    """Records aten calls, and makes them again on the same tensors."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(op.tags)
        if waits or op is torch.ops.aten.lift_fresh.default:
            raise RuntimeError(f"{op} waits for the GPU, which is not permitted in a capture")
        result = op(*args, **(kwargs or {}))
        if not op.is_view:
            call = op, args, kwargs or {}, result
            self.calls.append(tree_map_only(torch.Tensor, torch.Tensor.detach, call))
        return result

    def replay(self):
        with torch.no_grad():
            for op, args, kwargs, result in self.calls:
                for kept, new in zip(tensors(result), tensors(op(*args, **kwargs)), strict=True):
                    kept.data.copy_(new)


@contextmanager
def capture(graph, stream):
    with graph:
        yield
