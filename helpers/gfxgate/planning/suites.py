"""From a suite, names and ids to the files to run, and how each must be run."""

from collections.abc import Iterator
from dataclasses import dataclass

from gfxgate import console
from gfxgate.catalog import Suite
from gfxgate.errors import BadInput
from gfxgate.ids import normalize
from gfxgate.options import Options
from gfxgate.planning.upstream import MEANT_TO_FAIL, PER_BACKEND, PER_TEST, Upstream
from gfxgate.records import THIS_OS, Task
from gfxgate.text import nearest, some
from gfxgate.tree import TestTree

INDUCTOR = "inductor"
_OTHER_PLATFORMS = ("onnx", "cpp", "test_mps", "test_metal", "test_xpu")
_VERIFY_DYNAMO = "tools/dynamo/verify_dynamo.py"


@dataclass(frozen=True)
class FileSelector:
    suite: Suite
    options: Options
    tree: TestTree
    rocm: bool
    python: str
    backends: tuple[str, ...]
    targets: tuple[str, ...] = ()
    """Of the GPUs that the tests will run on."""

    def select(self) -> tuple[list[Task], dict[str, str]]:
        """The tasks, and the reason for each file that is left out."""
        upstream = Upstream(self.tree.root)
        named = self._named()
        follows_ci = self.suite.kind in ("default", "distributed")
        names = list(named) or self._files_of_suite(upstream)
        reasons = list(self._exclusions(upstream, bool(named))) if follows_ci else []
        unwanted = self._unwanted(upstream)
        handlers = {} if self.suite.kind == "bundled" else upstream.handlers
        alone = upstream.listed("RUN_PARALLEL_BLOCKLIST")

        tasks: list[Task] = []
        left_out: dict[str, str] = {}
        if self.suite.kind == INDUCTOR and not named:
            left_out[_VERIFY_DYNAMO] = "a script, with no tests to report"
        for file in names:
            name = file.removesuffix(".py")
            handler = handlers.get(name, "")
            reason = next((why for prefixes, why in reasons if name.startswith(prefixes)), "")
            if file.startswith(unwanted):
                left_out[file] = "named by --exclude"
            elif reason := reason or self._obstacle(file, handler):
                left_out[file] = reason
            else:
                tasks += (
                    Task(
                        file,
                        variant,
                        ids=named.get(file, ()),
                        isolated=self.options.isolate or handler in (PER_TEST, PER_BACKEND),
                        alone=name in alone,
                        discovered=follows_ci and not named,
                    )
                    for variant in self._variants(file, handler)
                    if self.options.variant in (None, variant)
                )
        if follows_ci and upstream.guessed:
            console.warn(
                f"could not read {some(dict.fromkeys(upstream.guessed))} from the checkout's "
                "run_test.py and discovery script; using our own, which may differ"
            )
        return tasks, left_out

    def _named(self) -> dict[str, tuple[str, ...]]:
        """The files that were asked for, each with its ids unless it is wanted whole."""
        wanted: dict[str, list[str]] = {}
        for name in map(normalize, self.options.include + self.options.ids):
            wanted.setdefault(self._existing(name.partition("::")[0]), []).append(name)
        return {
            file: () if file in names else tuple(dict.fromkeys(names))
            for file, names in wanted.items()
        }

    def _unwanted(self, upstream: Upstream) -> tuple[str, ...]:
        """The files and folders in --exclude. Its ids take effect after collection."""
        found = []
        for name in map(normalize, self.options.exclude):
            stem = name.removesuffix(".py")
            if "::" in name:
                self._existing(name.partition("::")[0])
            elif (self.tree.tests / name).is_file():
                found.append(name)
            elif (self.tree.tests / stem).is_dir():
                found.append(f"{stem}/")
            else:
                found.append(name if stem in upstream.tests else self._existing(name))
        return tuple(found)

    def _existing(self, file: str) -> str:
        if file.startswith("/") or ".." in file.split("/") or ":" in file:
            raise BadInput(f"{file} is not under test/. Name files relative to that folder.")
        if not (self.tree.tests / file).is_file():
            known = (
                path.relative_to(self.tree.tests).as_posix()
                for path in self.tree.tests.rglob("*.py")
            )
            advice = nearest(file, known) or " Names are relative to that folder."
            raise BadInput(f"there is no {file} in {self.tree.tests}.{advice}")
        return file

    def _files_of_suite(self, upstream: Upstream) -> list[str]:
        if self.suite.kind == "bundled":
            return sorted(path.name for path in self.tree.tests.glob("test_*.py"))
        if self.suite.kind in ("default", "distributed"):
            prefix = "distributed" if self.suite.kind == "distributed" else ""
            return [f"{name}.py" for name in upstream.tests if name.startswith(prefix)]
        return [self._existing(normalize(name)) for name in self.suite.files]

    def _exclusions(self, upstream: Upstream, named: bool) -> Iterator[tuple[tuple[str, ...], str]]:
        """Prefixes that PyTorch's CI leaves out. As there, Windows has only its own blocklist."""
        options = self.options
        if THIS_OS == "windows":
            yield upstream.listed("WINDOWS_BLOCKLIST"), "on PyTorch's blocklist for Windows"
        elif self.rocm:
            yield upstream.listed("ROCM_BLOCKLIST"), "on PyTorch's blocklist for ROCm"
        if named:
            return
        yield _OTHER_PLATFORMS, "PyTorch's CI runs it in a job for another platform"
        yield upstream.excluded_on(self.python), f"PyTorch's CI drops it on Python {self.python}"
        if options.exclude_jit_executor:
            yield upstream.listed("JIT_EXECUTOR_TESTS"), "--no-exclude-jit-executor brings it in"
        if options.exclude_quantization:
            yield ("test_quantization",), "--no-exclude-quantization brings it in"
        if options.exclude_distributed and self.suite.kind != "distributed":
            yield ("distributed",), "part of the distributed suite"

    def _obstacle(self, file: str, handler: str) -> str:
        if handler == MEANT_TO_FAIL:
            return "meant to fail, as a check of PyTorch's own CI"
        if handler not in ("", PER_TEST, PER_BACKEND):
            return "needs a build or a runner of its own first"
        if not (self.tree.tests / file).is_file():
            return "PyTorch lists it, but the checkout has no such file"
        if file.startswith("distributed/") and not self.backends:
            return "this torch was built without torch.distributed"
        return ""

    def _variants(self, file: str, handler: str) -> tuple[str, ...]:
        if handler == PER_BACKEND:
            return self.backends
        # Inductor's own tests drive the compiler themselves, and must not be wrapped in it.
        if self.suite.kind == INDUCTOR and not file.startswith("inductor/"):
            return (INDUCTOR,)
        return ("",)
