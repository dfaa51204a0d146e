"""On the CPU, a tensor that a case forgets to move to its device goes unnoticed. Here it fails."""

import re
from contextlib import suppress
from unittest import SkipTest

import pytest
import torch

from gfxgate_cases import cases
from pretend_gpu import DEVICE, Placement

# One type of each sweep and model is enough.
CASES = {
    (case.area, re.split("-(autocast|b?float|u?int|bool|complex)", case.name)[0]): case
    for case in reversed(cases().values())
    if case.area != "mode"
}


@pytest.mark.parametrize("case", CASES.values(), ids=lambda case: f"{case.area}-{case.name}")
def test_a_case_computes_on_its_device(case):
    with suppress(SkipTest), Placement() as placement:
        case.body(DEVICE)
        assert placement.calls_on_device


def test_a_tensor_that_was_not_moved_is_refused():
    with Placement():
        layer, x = torch.nn.Linear(4, 4).to(DEVICE), torch.ones(4)
        y = layer(x.to(DEVICE)) + torch.arange(4, device=layer.weight.device)
        assert (y.cpu() + x).shape == (4,)
        with pytest.raises(RuntimeError, match="linear has tensors on the GPU and on the CPU"):
            layer(x)
