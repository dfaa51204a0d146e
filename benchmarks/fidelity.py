"""Whether a test that fails under gfxgate also fails as PyTorch's CI runs it."""

import os
import shutil
import subprocess
import sys
import tempfile
from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from gfxgate import ids
from gfxgate.install.venv import interpreter_in
from gfxgate.machine.visibility import NONE_VISIBLE
from gfxgate.records import Key, Task, task_of
from gfxgate.results import junit_import
from gfxgate.results.folder import RunFolder
from gfxgate.results.outcomes import FAILURES, Outcome, Result
from gfxgate.runner import variables
from gfxgate.tree import TestTree

_RED = (*FAILURES, Outcome.NOT_RUN)
_EXCUSES = ("only a source build", "needs a GPU at import")
"""gfxgate skips these, which are expected to fail upstream with a wheel and no GPU."""
_SKIP_CODES = (5, *range(71, 90))
"""pytest's status for no tests, and those of distributed tests that lack a GPU or a backend."""
_TIME_LIMIT = 1800
"""run_test.py's limit for a file, in seconds."""


def fidelity(arguments: Namespace, scratch: Path) -> Iterator[str]:
    """Without --run, the run that is already in --out is compared."""
    out = arguments.out or scratch / "run"
    if arguments.run:
        command = [sys.executable, "-m", "gfxgate", "run", "--family=cpu", "--no-default-skips"]
        command += [f"--venv={arguments.venv}", f"--out={out}", *arguments.run]
        if "--source-url" not in " ".join(arguments.run):
            command.append(f"--pytorch-dir={arguments.pytorch_dir}")
        subprocess.run(command, stdout=sys.stderr, check=False)
    run, results = RunFolder(out).load()
    assert run.plan, "the run ended before it had a plan"
    tally = Counter(result.outcome.value for result in results)
    yield f"{len(run.plan.tasks)} files: {', '.join(f'{n:,} {o}' for o, n in tally.most_common())}"

    doubted: defaultdict[Key, list[Result]] = defaultdict(list)
    for result in results:
        if result.outcome in _RED or result.is_file:
            doubted[task_of(result.key)].append(result)
    without_git = shutil.ignore_patterns(".git")
    whole = shutil.copytree(arguments.pytorch_dir, scratch / "pytorch", True, without_git)
    tree = TestTree.checkout(whole)
    upstream = Upstream(arguments.upstream_venv or arguments.venv, tree, run.options.keyword)
    differing = 0
    for task in run.plan.tasks:
        for ours, theirs in upstream.rerun(task, doubted[task.key]):
            if _differs(ours, theirs):
                differing += 1
                yield f"{ours.label}: {ours.outcome} here, {theirs} upstream: {_headline(ours)}"
    yield f"{sum(map(len, doubted.values()))} failures and skipped files rerun, {differing} differ"


def _differs(ours: Result, theirs: Outcome) -> bool:
    red = ours.outcome in _RED or any(reason in ours.message for reason in _EXCUSES)
    return theirs is Outcome.PASSED or red != (theirs in _RED)


class Upstream:
    """Starts a file with the command line and the variables of test.sh and run_test.py."""

    def __init__(self, venv: Path, tree: TestTree, keyword: str) -> None:
        self._python = interpreter_in(venv.absolute())
        self._tree = tree
        self._keyword = keyword

    def rerun(self, task: Task, results: Sequence[Result]) -> Iterator[tuple[Result, Outcome]]:
        """Upstream's last word on a failure is from a process of its own. To save time, the tests
        first share one, and those that fail there as they did here are not run again."""
        tests = [result.id for result in results if not result.is_file]
        together = self._run(task, tests)[1] if len(tests) > 1 and not task.isolated else {}
        for ours in results:
            theirs = together.get(ids.name_of(ours.id))
            if theirs and theirs.outcome in _RED and _headline(theirs) == _headline(ours):
                yield ours, theirs.outcome
            elif ours.is_file:
                # Under the run's -k, a file that gfxgate skipped wrongly might run no test either.
                yield ours, self._run(task, [], self._keyword if ours.outcome in _RED else "")[0]
            else:
                yield ours, self._run(task, [ours.id])[0]

    def _run(
        self, task: Task, tests: Sequence[str], keyword: str = ""
    ) -> tuple[Outcome, dict[str, Result]]:
        """The outcome of the whole process, and each test's result by name."""
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            xml = Path(folder, "junit.xml")
            command = [str(self._python), "-bb", task.file, "--use-pytest", "-p", "no:xdist"]
            command += [f"--junitxml={xml}", "-k", keyword]
            command += ["--pytest-single-test", *tests] if tests else []
            status = None
            with suppress(subprocess.TimeoutExpired):
                status = subprocess.call(
                    command,
                    cwd=self._tree.tests,
                    env=self._environ(task, Path(folder)),
                    stdin=subprocess.DEVNULL,
                    stdout=sys.stderr,
                    timeout=_TIME_LIMIT,
                )
            results = junit_import.read([xml]) if xml.exists() else []
        by_name = {ids.name_of(result.id): result for result in results}
        if status != 0 and status not in _SKIP_CODES:
            # A status of 4 is pytest's refusal of the command, which is no evidence of a failure.
            return (Outcome.DESELECTED if status == 4 and tests else Outcome.FAILED), by_name
        passed = any(result.outcome is Outcome.PASSED for result in results)
        return (Outcome.PASSED if passed else Outcome.SKIPPED), by_name

    def _environ(self, task: Task, scratch: Path) -> dict[str, str]:
        return {
            **os.environ,
            **NONE_VISIBLE,
            **variables.of_task(task, scratch, 0),
            "CI": "1",
            "LANG": "C.UTF-8",
            "TERM": "vt100",
            "TORCH_SERIALIZATION_DEBUG": "1",
            "PATH": os.pathsep.join([str(self._python.parent), os.environ["PATH"]]),
            "PYTORCH_TESTING_DEVICE_ONLY_FOR": "cpu",
        }


def _headline(result: Result) -> str:
    return result.message.strip().partition("\n")[0][:200]
