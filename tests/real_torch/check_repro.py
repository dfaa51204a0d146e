"""`gfxgate repro` on real torch with planted faults. $GFXGATE_PYTHON is a Python with gfxgate."""

import os
import pickle
import random
import subprocess
import sys
from pathlib import Path

import pytest
import torch

sys.path.insert(0, str(Path(__file__).parents[2]))
sys.path.insert(0, str(Path(__file__).parents[2] / "helpers" / "gfxgate" / "inside"))

from benchmarks import warm_python

from gfxgate_aten import Call
from gfxgate_repro import scripts
from gfxgate_repro.capturing import capture
from gfxgate_repro.sampling import Sampler
from gfxgate_repro.snippets import RANDOM, Layout, Operand, Snippet
from gfxgate_repro.trials import Trials
from gfxgate_repro.work import Work

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the fork server needs Linux")

TRAINING = """\
import torch
from torch import nn
model = nn.Sequential(nn.Linear(24, 40), nn.LayerNorm(40), nn.SiLU(), nn.Linear(40, 10)).bfloat16()
for step in range(5):
    try:
        model(torch.ones(3, 3))  # An error that the program expects is no fault.
    except RuntimeError:
        pass
    nn.functional.cross_entropy(model(torch.randn(300, 24).bfloat16()), torch.arange(300) % 10).backward()
"""


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("python")
    modules = "torch.fx.experimental.symbolic_shapes", "repro_faults"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).parent))
        with warm_python.serving(Path(sys.executable), folder, *modules) as command:
            patch.undo()
            yield command


class Desk:
    def __init__(self, path, python):
        self.path, self.python = path, python

    def gfxgate(self, status, *words):
        command = [os.environ["GFXGATE_PYTHON"], "-m", "gfxgate", *map(str, words)]
        environ = os.environ | {"GFXGATE_HOME": str(self.path / "home")}
        done = subprocess.run(
            command, cwd=self.path, env=environ, capture_output=True, text=True, check=False
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    def on(self, fault):
        """A script's own child process is not forked, and finds the faults on its path."""
        variables = "--env", f"GFXGATE_PLANT={fault}", "--env", f"PYTHONPATH={warm_python.PLANTED}"
        return "--venv", self.python, "--family", "cpu", *variables

    def repro(self, status, program, fault="", *words):
        (self.path / "train.py").write_text(program)
        said = self.gfxgate(
            status, "repro", "--script", "train.py", "--out", "out", *self.on(fault), *words
        )
        assert (self.path / "out").exists() == (status == 0)
        return said

    def status_of_script(self, fault=""):
        lines = (script := self.path / "out" / "repro.py").read_text().splitlines()
        assert len(lines) <= 60
        assert [line for line in lines if "import " in line] == ["import torch"]
        return subprocess.call([self.python, script], env=os.environ | {"GFXGATE_PLANT": fault})


@pytest.fixture
def desk(tmp_path, python):
    return Desk(tmp_path, python)


def test_a_wrong_gradient_is_shrunk_to_the_size_that_it_needs(desk):
    said = desk.repro(0, TRAINING, "layer-norm-weight-gradient")
    assert (
        "native_layer_norm_backward gives a wrong result in a backward pass, at train.py:9" in said
    )
    assert "layer_norm(input=bfloat16[128, 4]," in said
    assert "fails from 128 rows of input; 127 is fine" in said
    assert "fails in float32 and float16 too" in said
    assert not (desk.path / "out" / "repro.pt").exists()
    assert (desk.status_of_script("layer-norm-weight-gradient"), desk.status_of_script()) == (1, 0)


def test_a_failure_of_check_gets_a_workaround_and_a_bug_report(desk):
    fault, test = "attention-backward", "test_smoke_kernels.py::test_attention[scaled-float32]"
    desk.gfxgate(
        1, "run", "--suite", "check", test, "--retries", "0", "--out", "run", *desk.on(fault)
    )
    said = desk.gfxgate(0, "repro", "--out", "out")
    assert "avoid with torch.backends.cuda.enable_flash_sdp(False)" in said
    assert (desk.status_of_script(fault), desk.status_of_script()) == (1, 0)
    report = desk.gfxgate(0, "issue")
    assert f"```python\n{(desk.path / 'out' / 'repro.py').read_text()}" in report
    assert "enable_flash_sdp(False)" in report


def test_a_call_that_raises(desk):
    said = desk.repro(0, TRAINING, "silu-raises")
    assert "aten.silu raises" in said
    assert "it exits 1: miopenStatusUnknownError" in said
    assert "is fine in float32" in said
    assert (desk.status_of_script("silu-raises"), desk.status_of_script()) == (1, 0)


def test_an_error_that_the_program_survives_counts_if_it_is_printed(desk):
    server = """\
import torch
try:
    torch.nn.functional.silu(torch.ones(4).bfloat16())
except RuntimeError as error:
    """
    said = desk.repro(1, server + "pass", "silu-raises")
    assert "aten.silu raises, at train.py:3" in said
    assert "caught that error silently" in said
    assert "exits 1: miopenStatus" in desk.repro(0, server + "print(error)", "silu-raises")


def test_a_call_in_a_thread_of_torchs_is_placed_where_the_program_waits(desk):
    program = """\
import sys, threading, torch
sys.memory_is_spoiled = 1
(thread := threading.Thread(target=torch.ones(9).tanh)).start(); thread.join()
"""
    assert "aten.tanh gives a wrong result, at train.py:3" in desk.repro(1, program)


def test_a_program_draws_the_same_numbers_each_time_and_its_own_seed_holds(desk):
    program = "import random; random.seed(7)\nimport numpy, torch\n"
    desk.repro(1, program + "print(random.random(), numpy.random.rand(), file=open('drawn', 'w'))")
    assert (desk.path / "drawn").read_text() == f"{random.Random(7).random()} 0.5488135039273248\n"


def test_a_call_that_crashes(desk):
    said = desk.repro(0, TRAINING, "silu-crashes")
    assert "aten.silu crashes, at train.py:9" in said
    assert "silu.default(self=bfloat16[4, 4])" in said
    assert "it exits 1: exit status -6" in said
    assert desk.status_of_script() == 0


def test_the_time_limit_also_stops_the_run_that_looks_for_a_crash_again(desk):
    program = """\
import os, time, torch
time.sleep(600 if os.path.exists("ran") else 0)
open("ran", "w")
torch.nn.functional.silu(torch.ones(4).bfloat16())
"""
    said = desk.repro(1, program, "silu-crashes", "--time-limit", "8")
    assert "did not reach that call within --time-limit" in said


def test_a_call_that_hangs(desk):
    said = desk.repro(0, TRAINING, "silu-hangs", "--timeout", "2")
    assert "aten.silu hangs" in said
    assert "it exits 1: it hangs" in said


def test_values_that_cannot_be_generated_are_saved_and_the_librarys_log_is_shown(desk):
    said = desk.repro(0, "import torch\ntorch.arange(12340.0, 12400).log1p()")
    assert "needs the program's own values of self" in said
    assert "repro.pt, which holds data of the program" in said
    assert "weights_only=True" in (desk.path / "out" / "repro.py").read_text()
    saved = torch.load(desk.path / "out" / "repro.pt", weights_only=True)
    assert saved["self"].tolist() == list(range(12340, 12346))
    assert "logged     rocblas-bench -f scal -n 6\n" in said


def test_a_call_that_fails_only_at_times_is_repeated(desk):
    assert "does not fail every time" in desk.repro(0, "import torch\ntorch.ones(4).expm1()")
    assert "for _ in range(50):" in (desk.path / "out" / "repro.py").read_text()


@pytest.mark.parametrize(
    ("program", "answer"),
    [
        (TRAINING, "Nothing found: the program passed"),
        (TRAINING + "model(torch.ones(3, 3).bfloat16())", "in the program itself: train.py:10"),
        (
            "import torch\ntorch.ones(5).take(torch.tensor([9]))",
            "in the program itself: train.py:2",
        ),
        (
            "import sys, torch\nsys.memory_is_spoiled = 1\ntorch.ones(9).tanh()",
            "alone in a new process",
        ),
        ("import torch\ntorch.ones(9).sinh()", "its script did not show the fault"),
    ],
    ids=["sound", "invalid", "invalid and crashing", "depends on earlier work", "not verified"],
)
def test_it_says_why_there_is_no_script(desk, program, answer):
    assert answer in desk.repro(1, program)


def test_repeated_calls_are_sampled_but_the_first_nan_is_checked():
    sampler, x = Sampler(), torch.ones(3)

    def takes(given, result):
        return sampler.takes(Call.before(torch.ops.aten.exp.default, (given,)), result)

    assert [turn for turn in range(1, 100) if takes(x, x)] == [1, 4, 16, 64]
    assert [takes(x, x * torch.nan) for _ in range(2)] == [True, False]
    assert [takes(other, x) for other in (x.half(), x[:2], torch.ones(6)[::2])] == [True] * 3


def test_a_script_rebuilds_any_layout():
    chance = random.Random(0)
    for _ in range(300):
        rank = chance.randint(1, 5)
        tensor = torch.empty([chance.choice([1, 2, 3, 6]) for _ in range(rank)])
        parts = [slice(None), slice(None), slice(None, None, 2), slice(-2, None)]
        tensor = tensor[tuple(chance.choices(parts, k=rank))].permute(
            chance.sample(range(rank), rank)
        )
        tensor = tensor.expand([chance.choice([1, 4]) if one == 1 else one for one in tensor.shape])
        layout = Layout.of(tensor.shape, tensor.stride(), tensor.storage_offset())
        snippet = Snippet(
            "", {"x": Operand("float32", tuple(tensor.shape), layout, generator=RANDOM)}
        )
        scope = {"torch": torch, "DEVICE": "cpu"}
        exec(
            "\n".join([*scripts.functions(snippet, "x", wide=False), *scripts.inputs(snippet)]),
            scope,
        )
        built = scope["x"]
        assert (built.shape, built.storage_offset()) == (tensor.shape, tensor.storage_offset())
        assert all(built.stride(n) == tensor.stride(n) for n in range(rank) if tensor.shape[n] > 1)


def gpu_calls():
    """Calls that only a GPU gets, by their real schemas, with the tensors that matter to a script."""
    aten, new = torch.ops.aten, lambda *shape: torch.rand(shape)
    q, image, row, none = new(1, 2, 8, 16), new(2, 3, 4, 4), new(3), new(0)
    lstm = torch.nn.LSTM(4, 6, 2)
    state = new(2, 3, 6)
    rnn = (
        new(5, 3, 4),
        lstm._flat_weights,
        4,
        state,
        state,
        2,
        6,
        2,
        False,
        0.5,
        True,
        False,
        [],
        None,
    )
    return [
        (aten._scaled_dot_product_flash_attention, (q, q, q, 0.0, True)),
        (aten._scaled_dot_product_flash_attention_backward, (q, q, q, q, q, none, none, none, 8, 8, 0.0, True, none, none)),
        (aten._scaled_dot_product_efficient_attention, (q, q, q, new(1, 2, 8, 8), True)),
        (aten._scaled_dot_product_efficient_attention_backward, (q, q, q, q, None, q, none, none, none, 0.0, [True, True, True, False])),
        (aten.miopen_batch_norm, (image, row, row, row, row, True, 0.1, 1e-5)),
        (aten.miopen_batch_norm_backward, (image, image, row, row, row, row, row, 1e-5)),
        (aten._fused_rms_norm_backward, (q, q, [16], none, new(16), [True, True])),
        (aten.miopen_rnn, rnn),
    ]  # fmt: skip


@pytest.mark.parametrize(("op", "args"), gpu_calls(), ids=lambda one: getattr(one, "__name__", ""))
def test_an_operator_of_the_gpu_alone_becomes_a_public_call_that_runs(op, args, tmp_path):
    (tmp_path / "order.json").write_text('{"device": "cpu"}')
    (tmp_path / "progress").write_text(" " * 80)
    capture(work := Work(tmp_path), Call.before(op.default, args), "raises", "a library's error")
    captured = pickle.loads(work.captured.read_bytes())
    public = captured.snippets[0]
    assert not public.function.startswith("torch.ops.")
    assert bool(public.gradient) == ("backward" in str(op))
    assert Trials(work, captured).run(public).verdict == "passes"
