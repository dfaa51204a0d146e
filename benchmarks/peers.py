"""gfxgate against a script that calls pytest.main, pytest-xdist, and run_test.py."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from gfxgate import catalog
from gfxgate.install.venv import interpreter_in
from gfxgate.results.compare import Side
from gfxgate.text import some

Case = Callable[[Namespace, Path], Iterator[str]]
Command = Callable[[Path], list[str]]
"""Gives the command that leaves its results in a folder."""

SHORT_SLICE = "test_non_contig_index or test_reference_numerics_small"
ONE_TEST = "test_torch.py::TestTorch::test_dir"
ONE_KEYWORD = "test_RNG_after_pickle"
# These take 9 to 18 GB, and skip themselves or not by what happens to be free.
NOT_THE_LARGEST = "not test_grid_sample_large_index"
OPINFO_FILE = """\
import faulthandler
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_utils import TestCase, run_tests

class TestSmall(TestCase):
{tests}
if __name__ == "__main__":
    run_tests()
"""


def copy_checkout(checkout: Path, scratch: Path) -> Path:
    """The peers write into their checkout, and would import its torch/ in place of the wheel."""
    unwanted = shutil.ignore_patterns(".git", "torch", "torchgen", "third_party")
    return shutil.copytree(checkout, scratch / "pytorch", ignore=unwanted)


class Bench:
    """Times commands in a warm copy of the checkout."""

    def __init__(self, arguments: Namespace, scratch: Path) -> None:
        self.repeat: int = arguments.repeat
        self.scratch = scratch
        self.venv: Path = arguments.venv.absolute()
        self.python = str(interpreter_in(self.venv))
        self.tree = copy_checkout(arguments.pytorch_dir, scratch)
        self.env = {name: value for name, value in os.environ.items() if name != "CI"} | {
            "PATH": os.pathsep.join([str(Path(self.python).parent), os.environ["PATH"]]),
            "PYTHONPATH": str(self.tree / "test"),
            "PYTORCH_TESTING_DEVICE_ONLY_FOR": "cpu",
            "CUDA_VISIBLE_DEVICES": "-1",
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
            "GFXGATE_HOME": str(scratch / "home"),
        }
        self.core = [f"test/{name}" for name in catalog.load().suite("core").files]
        self.time([self.python, "-m", "compileall", "-q", *self.core, "test/autograd"])
        (scratch / "call_pytest.py").write_text(
            "import sys, pytest\nsys.exit(pytest.main(sys.argv[1:]))\n"
        )

    def gfxgate(self, *words: str) -> Command:
        common = ["--venv", str(self.venv), "--family", "cpu", "--pytorch-dir", str(self.tree)]
        return lambda out: [
            sys.executable,
            "-m",
            "gfxgate",
            "run",
            *common,
            "--out",
            str(out),
            *words,
        ]

    def pytest_main(self, *words: str) -> Command:
        script = str(self.scratch / "call_pytest.py")
        return lambda out: [self.python, script, "-q", f"--junitxml={out / 'junit.xml'}", *words]

    def run_test(self, *names: str) -> Command:
        command = [self.python, "test/run_test.py", "--keep-going", "--include", *names]
        return lambda out: [*command, "--save-xml", str(out)]

    def write_file(self, name: str, count: int, crashing: Sequence[int] = ()) -> str:
        bodies = [
            "faulthandler._read_null()" if n in crashing else "assert op_db" for n in range(count)
        ]
        tests = "".join(f"    def test_{n:02}(self): {body}\n" for n, body in enumerate(bodies))
        (self.tree / "test" / f"{name}.py").write_text(OPINFO_FILE.format(tests=tests))
        return name

    def time(self, command: list[str]) -> float:
        began = time.perf_counter()
        subprocess.run(command, cwd=self.tree, env=self.env, capture_output=True, check=False)
        return time.perf_counter() - began

    def compare(self, ours: Command, theirs: Command, rounds: int = 0) -> Iterator[str]:
        """Run the two in turn, and compare their medians and their outcomes."""
        rounds = rounds or self.repeat
        times = [
            [
                self.time(one(self.scratch / f"{side}{round_}"))
                for side, one in (("ours", ours), ("theirs", theirs))
            ]
            for round_ in range(rounds)
        ]
        own, peer = (statistics.median(column) for column in zip(*times, strict=True))
        yield f"gfxgate {own:.1f} s, peer {peer:.1f} s, ratio {own / peer:.2f} (median of {rounds})"
        yield from dict.fromkeys(map(self._agreement, range(rounds)))

    def _agreement(self, round_: int) -> str:
        ours, theirs = (
            Side.read(str(self.scratch / f"{side}{round_}")).results for side in ("ours", "theirs")
        )
        differing = [
            key[0] for key in theirs if key not in ours or ours[key].outcome != theirs[key].outcome
        ]
        return (
            f"{len(theirs) - len(differing):,} outcomes agree, {len(differing)} differ"
            f"{f' ({some(differing)})' if differing else ''}, "
            f"and the peer has none for {len(ours.keys() - theirs.keys())}"
        )

    def device_check(self) -> str:
        gfxgate = [sys.executable, "-m", "gfxgate"]
        doctor = [*gfxgate, "doctor", "--venv", str(self.venv), "--family", "cpu"]
        rounds = [
            self.time(doctor) - self.time([*gfxgate, "--version"]) for _ in range(self.repeat)
        ]
        return f"of gfxgate's time, the device check is {statistics.median(rounds):.1f} s"


def short(arguments: Namespace, scratch: Path) -> Iterator[str]:
    bench = Bench(arguments, scratch)
    chosen = ("test/test_unary_ufuncs.py", "-k", SHORT_SLICE)
    return bench.compare(bench.gfxgate(*chosen), bench.pytest_main(*chosen))


def short_xdist(arguments: Namespace, scratch: Path) -> Iterator[str]:
    bench = Bench(arguments, scratch)
    chosen = ("test/test_unary_ufuncs.py", "-k", SHORT_SLICE)
    return bench.compare(
        bench.gfxgate(*chosen, "--workers", "2"), bench.pytest_main(*chosen, "-n", "2")
    )


def core(arguments: Namespace, scratch: Path) -> Iterator[str]:
    bench = Bench(arguments, scratch)
    chosen = ("-k", NOT_THE_LARGEST)
    return bench.compare(
        bench.gfxgate(*chosen, "--workers", "2"), bench.pytest_main(*bench.core, *chosen), rounds=1
    )


def small_files(arguments: Namespace, scratch: Path) -> Iterator[str]:
    bench = Bench(arguments, scratch)
    names = [bench.write_file(f"test_small_{n:02}", 5) for n in range(20)]
    return bench.compare(bench.gfxgate(*names), bench.run_test(*names))


def segfaults(arguments: Namespace, scratch: Path) -> Iterator[str]:
    bench = Bench(arguments, scratch)
    name = bench.write_file("test_segfaults", 30, crashing=(5, 15, 25))
    return bench.compare(bench.gfxgate(name), bench.run_test(name))


def one_id(arguments: Namespace, scratch: Path) -> Iterator[str]:
    bench = Bench(arguments, scratch)
    yield from bench.compare(bench.gfxgate(ONE_TEST), bench.pytest_main(f"test/{ONE_TEST}"))
    yield bench.device_check()


def one_keyword(arguments: Namespace, scratch: Path) -> Iterator[str]:
    bench = Bench(arguments, scratch)
    return bench.compare(
        bench.gfxgate("-k", ONE_KEYWORD), bench.pytest_main(*bench.core, "-k", ONE_KEYWORD)
    )


CASES: dict[str, Case] = {
    case.__name__.replace("_", "-"): case
    for case in (short, short_xdist, core, small_files, segfaults, one_id, one_keyword)
}
