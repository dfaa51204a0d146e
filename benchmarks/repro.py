"""For how many planted faults `gfxgate repro` writes a good script, and what its check costs."""

import ast
import io
import json
import os
import statistics
import subprocess
from argparse import Namespace
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from benchmarks import warm_python
from gfxgate import cli
from gfxgate.install.venv import interpreter_in
from gfxgate.paths import INSIDE

MOST_LINES = 60
_SMOKE = INSIDE.parent / "smoke"
_ONE_TEST = f"""\
import os, sys
os.environ["PYTORCH_TESTING_DEVICE_ONLY_FOR"] = "cpu"
sys.path.append({str(_SMOKE)!r})
from gfxgate_cases import cases
if case := cases().get(sys.argv[1]):
    case.run("cpu")
else:
    import pytest
    sys.exit(pytest.main(["-p", "no:cacheprovider", os.path.join({str(_SMOKE)!r}, sys.argv[1])]))
"""
_TRAINING = """\
import json, sys, time, torch
torch.set_num_threads(1)
layer = torch.nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
model = torch.nn.TransformerEncoder(layer, 2)
optimizer, seconds = torch.optim.AdamW(model.parameters()), []
for _ in range(int(sys.argv[1])):
    began = time.process_time()
    model(torch.randn(4, 64, 256)).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
    seconds.append(time.process_time() - began)
with open(sys.argv[2], "w") as stream:
    json.dump(seconds, stream)
"""
_STEPS = 50


def repro(arguments: Namespace, scratch: Path) -> Iterator[str]:
    """Each fault that `detection` caught is looked for in the test that caught it."""
    caught = json.loads((arguments.out / "detection.json").read_text())
    caught = {fault: test for fault, test in caught.items() if test}
    (program := scratch / "program.py").write_text(_ONE_TEST)
    lengths, with_data = [], 0
    with warm_python.serving(interpreter_in(arguments.venv), scratch, "torch._dynamo") as python:
        for fault, test in caught.items():
            out = scratch / fault
            if flaw := _flaw(python, fault, [str(program), "--", test], out):
                yield f"{fault}: {flaw}"
                continue
            lengths.append(len((out / "repro.py").read_text().splitlines()))
            with_data += (out / "repro.pt").exists()
    yield (
        f"a good script for {len(lengths)} of {len(caught)} faults; {with_data} load saved inputs; "
        f"lines: median {statistics.median(lengths):.0f}, most {max(lengths)}"
    )


def _flaw(python: Path, fault: str, program: list[str], out: Path) -> str:
    """Why this fault has no good script. The script is judged without gfxgate."""
    planting = ["--env", f"GFXGATE_PLANT={fault}"]
    status, said = _gfxgate_repro(python, out, "--every-call", *planting, "--script", *program)
    if status:
        return f"exit status {status}: {said[-1500:]}"
    text = (script := out / "repro.py").read_text()
    imports = [
        one for one in ast.walk(ast.parse(text)) if isinstance(one, ast.Import | ast.ImportFrom)
    ]
    if list(map(ast.unparse, imports)) != ["import torch"]:
        return "the script imports more than torch"
    if len(text.splitlines()) > MOST_LINES:
        return f"the script has {len(text.splitlines())} lines"
    for planted, expected in ((fault, 1), ("", 0)):
        environ = os.environ | {"GFXGATE_PLANT": planted}
        done = subprocess.run([python, script], env=environ, capture_output=True, check=False)
        if done.returncode != expected:
            return (
                f"the script exits {done.returncode} {'with' if planted else 'without'} the fault"
            )
    return ""


def watching(arguments: Namespace, scratch: Path) -> Iterator[str]:
    """The CPU time of a small transformer's training steps, alone and under `repro --script`."""
    (program := scratch / "train.py").write_text(_TRAINING)
    times = scratch / "seconds.json"
    with warm_python.serving(interpreter_in(arguments.venv), scratch, "torch._dynamo") as python:
        subprocess.run([python, program, str(_STEPS), times], check=True)
        alone = statistics.median(json.loads(times.read_text()))
        yield f"a step takes {alone:.3f} s alone"
        for steps, flags in ((_STEPS, []), (3, ["--every-call"])):
            words = [*flags, "--script", str(program), "--", str(steps), str(times)]
            _, said = _gfxgate_repro(python, scratch / "out", *words)
            assert "Nothing found" in said, said
            ratios = [seconds / alone for seconds in json.loads(times.read_text())]
            yield (
                f"{' '.join(['repro', *flags])}: the first step takes {ratios[0]:.1f} times as "
                f"long, the median step {statistics.median(ratios):.1f}, and all {steps} "
                f"{statistics.mean(ratios):.1f}"
            )


def _gfxgate_repro(python: Path, out: Path, *words: str) -> tuple[int, str]:
    where = ["--venv", str(python), "--family", "cpu", "--out", str(out)]
    with redirect_stdout(said := io.StringIO()), redirect_stderr(said):
        return cli.main(["repro", *where, *words]), said.getvalue()
