"""Matrix products. A size is (rows, depth, columns), after the batch if there is one."""

from typing import Any
from unittest import SkipTest

import torch
from torch import Tensor, bfloat16, complex64, float16, float32, float64, int8
from torch.nn import functional as F

from gfxgate_aten import WrongResult
from gfxgate_aten.references import widened
from gfxgate_cases.sweeps.operands import LAYOUTS, Operands
from gfxgate_cases.sweeps.sweep import WIDE_RANGE, Sweep

_SMALL = ((33, 77, 41), (1, 1, 1), (67, 1, 129), (129, 257, 1), (1, 300, 65), (64, 128, 192))
_LARGE = (
    *((257, 129, 257), (1040, 16, 1088), (2056, 520, 8), (16, 1024, 1032)),
    *((2**17 + 1, 9, 9), (9, 9, 2**17 + 1), (9, 2**16 + 1, 17)),
    *((1, 2056, 2048), (1, 8200, 40), (4, 4552, 72), (1, 24, 2**15 + 9)),  # Decoding few tokens.
    (2**19 + 9, 3, 2),
)
_BATCHED = (
    *((3, 33, 77, 41), (1, 65, 33, 17), (32, 1, 128, 1031), (32, 1, 1031, 128), (5, 67, 1, 33)),
    *((12, 64, 64, 64), (2, 520, 16, 1032), (2, 1031, 520, 8), (130, 49, 32, 49)),
    *((2**16 + 1, 2, 3, 2), (2, 9, 8195, 9), (2, 8195, 9, 1), (4, 1, 8200, 16)),
)
_VECTORS = ((33, 77), (1, 129), (129, 1), (1040, 1088), (2**17 + 1, 9), (9, 2**17 + 1))
# hipBLASLt takes 8-bit operands in multiples of 16, with the second one transposed.
_EIGHT_BITS = ((32, 48, 64), (17, 16, 16), (272, 528, 144), (4112, 32, 32), (32, 4112, 48))
_HIPBLASLT = "gfx90a gfx942 gfx950 gfx1100 gfx1101 gfx1200 gfx1201".split()
_FLOAT8 = {
    torch.float8_e4m3fn: ("gfx950", "gfx1200", "gfx1201"),
    torch.float8_e4m3fnuz: ("gfx942",),
}


def _factors(new: Operands, second: str = "") -> tuple[Tensor, Tensor]:
    *batch, rows, depth, columns = new.size
    return new.heavy_tail(-1, *batch, rows, depth), new(*batch, depth, columns, layout=second)


def _product(new: Operands, second: str = "") -> Tensor:
    return torch.matmul(*_factors(new, second))


def _product_plus(new: Operands, second: str, scales: tuple[float, float], whole: bool) -> Tensor:
    *batch, rows, _, columns = new.size
    added = new(*batch, rows, columns) if whole else new(columns)
    add = torch.baddbmm if batch else torch.addmm
    left, right = new(*new.size[:-1]), new(*batch, *new.size[-2:], layout=second)
    return add(added, left, right, beta=scales[0], alpha=scales[1])


def _overwriting(new: Operands) -> None:
    """With a `beta` of 0 the first operand is not read, so programs leave it uninitialised."""
    *batch, rows, _, columns = new.size
    add = torch.baddbmm if batch else torch.addmm
    result = add(new(*batch, rows, columns, values="not finite"), *_factors(new), beta=0)
    if not widened(result).isfinite().all():
        raise WrongResult(f"{add.__name__} read its first operand, though beta is 0\n{new.size}")


def _linear(new: Operands, bias: bool) -> Tensor:
    *rows, depth, columns = new.size
    return F.linear(
        new(*rows, depth), new(columns, depth, layout="plain"), new(columns) if bias else None
    )


def _in_place(new: Operands) -> Tensor:
    """The library gets the layout of the output too."""
    return new(new.size[0], new.size[2]).addmm_(*_factors(new))


def _shared(new: Operands) -> Tensor:
    """One matrix serves the whole batch, so its stride there is 0."""
    batch, _, depth, columns = new.size
    return torch.bmm(new(*new.size[:-1]), new(depth, columns).expand(batch, -1, -1))


def _with_activation(new: Operands, gelu: bool) -> Tensor:
    return torch._addmm_activation(new(new.size[-1]), *_factors(new), use_gelu=gelu)


def _scaled(new: Operands, out_dtype: Any, bias: bool) -> Tensor:
    scales = [new(1, dtype=float32, values="positive")[0] for _ in range(2)]
    rows, depth, columns = new.size
    added = new(columns, dtype=out_dtype) if bias else None
    left, right = new(rows, depth), new(columns, depth).T
    return torch._scaled_mm(left, right, *scales, bias=added, out_dtype=out_dtype)


def _grouped(new: Operands, ragged: bool) -> Tensor:
    """Each expert of a mixture gets its own share of the rows."""
    groups, rows, depth, columns = new.size
    experts = new(groups, columns, depth).mT
    if not ragged:
        return torch._grouped_mm(new(groups, rows, depth), experts)
    ends = [rows * (one + 1) ** 2 // groups**2 for one in range(groups)]
    return torch._grouped_mm(new(rows, depth), experts, new.given(ends, torch.int32))


def _require_target(device: str, feature: str, targets: Any) -> None:
    if device != "cpu" and torch.version.hip:
        target = torch.cuda.get_device_properties(device).gcnArchName.partition(":")[0]
        if target not in targets:
            raise SkipTest(f"{target} is not known to support {feature}")


def _int8(device: str, dtype: Any) -> None:
    _require_target(device, "int8 products", _HIPBLASLT)


def _float8(device: str, dtype: Any) -> None:
    _require_target(device, f"products of {dtype}", _FLOAT8[dtype])
    if device != "cpu" and not torch.version.hip:
        raise SkipTest("the table knows float8 only on AMD's GPUs")


_SECOND = {"second": LAYOUTS}
_ADDED = {**_SECOND, "scales": ((1, 1), (0.5, -2), (0, 0.125)), "whole": (False, True)}
_PLAIN = ("plain",)

SWEEPS = [
    Sweep("mm", _product, (*_SMALL, *_LARGE), _SECOND, values=("normal", "integer")),
    Sweep("mm-cube", _product, ((8, 8, 8), (520, 528, 520)), _SECOND),
    Sweep("mm", _product, (*_SMALL, (2**21 + 1, 2, 2), (257, 513, 129)), dtypes=[float64]),
    Sweep("mm", _product, (*_SMALL, (257, 513, 129)), _SECOND, dtypes=[complex64]),
    Sweep("addmm", _product_plus, (*_SMALL, *_LARGE), _ADDED),
    Sweep(
        "linear",
        _linear,
        ((2, 17, 40, 24), (1, 1, 512, 520), (2, 197, 128, 96), (4099, 24, 40), (8, 72, 4099)),
        crossed={"bias": (True, False)},
        backward=True,
        composite=True,
    ),
    # Libraries keep their largest tiles for a product that is large in every dimension.
    Sweep("linear-cube", _linear, [(1032, 1040, 1048)], {"bias": (True, False)}, layouts=_PLAIN),
    *(
        Sweep(
            f"{name}-range",
            call,
            [size],
            options,
            dtypes=WIDE_RANGE,
            layouts=_PLAIN,
            values=("far", "tiny"),
        )
        for name, call, size, options in (
            ("linear", _linear, _SMALL[-1], {"bias": (True, False)}),
            ("bmm", _product, _BATCHED[0], {}),
        )
    ),
    Sweep("beta-zero", _overwriting, (_SMALL[0], _SMALL[-1], _BATCHED[0], (12, 64, 64, 64))),
    Sweep("addmm-relu", lambda new: _with_activation(new, False), _SMALL),
    Sweep("addmm_", _in_place, (*_SMALL, _LARGE[0])),
    Sweep("bmm-shared", _shared, (_BATCHED[0], (12, 64, 64, 64), (32, 1, 128, 136))),
    Sweep("bmm", _product, _BATCHED, _SECOND, values=("normal", "integer")),
    Sweep("baddbmm", _product_plus, _BATCHED, _ADDED),
    Sweep(
        "matmul",
        _product,
        ((2, 3, 17, 40, 24), (2, 4, 65, 64, 65)),
        _SECOND,
        backward=True,
        composite=True,
    ),
    Sweep("mv", lambda new: new.heavy_tail(-1) @ new(new.size[1]), _VECTORS),
    Sweep("addmv", lambda new: new(new.size[0]).addmv(new(), new(new.size[1]), beta=2), _VECTORS),
    Sweep("dot", lambda new: new.heavy_tail(0) @ new(), ((77,), (1,), (4096,), (2**20 + 1,))),
    Sweep("addr", lambda new: new().addr(new(new.size[0]), new(new.size[1])), _VECTORS[:4]),
    Sweep(
        "int-mm",
        lambda new: torch._int_mm(new(*new.size[:2]), new(*new.size[:0:-1]).T),
        _EIGHT_BITS,
        dtypes=[int8],
        layouts=_PLAIN,
        needs=_int8,
    ),
    Sweep(
        "scaled-mm",
        _scaled,
        _EIGHT_BITS[:1] + _EIGHT_BITS[2:],
        {"out_dtype": (bfloat16, float16), "bias": (False, True)},
        dtypes=list(_FLOAT8),
        layouts=_PLAIN,
        needs=_float8,
    ),
    Sweep(
        "grouped-mm",
        _grouped,
        ((2, 32, 48, 64), (4, 256, 128, 64), (8, 64, 512, 32)),
        crossed={"ragged": (True, False)},
        layouts=_PLAIN,
    ),
]
