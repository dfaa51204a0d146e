"""The speed-ups take effect on real torch, and leave what it reports as it is."""

import subprocess
import sys
from pathlib import Path

INSIDE = Path(__file__).parents[2] / "helpers" / "gfxgate" / "inside"
PROGRAM = """
import torch.testing._internal.common_utils
import gfxgate_speedups

def seed():
    torch.manual_seed(0)
    (_, stack), = filter(None, torch.xpu._lazy_seed_tracker.get_calls())
    return "".join(stack)

stacks = []
for step in (list, gfxgate_speedups.after_collection):
    applied = step()
    stacks.append(seed())
assert applied == ["frozen-collector", "light-stack-walk", "late-tracebacks"], applied
assert "in manual_seed_all" in stacks[0] and stacks[0] == stacks[1], stacks
"""


def test_a_late_traceback_reads_as_torchs_own():
    subprocess.run([sys.executable, "-c", PROGRAM], cwd=INSIDE, check=True)
