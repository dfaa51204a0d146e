"""How a worker's Python and pytest are started for a test file."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from gfxgate import ids
from gfxgate.options import Options
from gfxgate.paths import INSIDE
from gfxgate.records import Task
from gfxgate.runner.messages import Order
from gfxgate.tree import TestTree

_OTHER_SETTINGS = ("pytest.toml", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")


def worker_command(python: Path, options: Options, *, preload: bool, tree: TestTree) -> list[str]:
    """With `preload`, the worker imports torch while it waits for its file."""
    flags = ["--fast"] * options.speedups + ["--preload"] * preload
    script = "gfxgate_plain_worker.py" if tree.plain else "gfxgate_worker.py"
    return [*_interpreter(python, tree), str(INSIDE / script), *flags]


def foreground_command(
    python: Path, tree: TestTree, test: str, scratch: Path, pytest_args: Sequence[str] = ()
) -> list[str]:
    """The command that runs one id as a worker would, on a terminal, with pytest's exit status.

    Start it in `working_directory(tree, scratch)`.
    """
    tree = _resolved(tree)
    if tree.plain:
        return plain_command(python, tree, test)
    return [
        *_interpreter(python, tree),
        *map(str, (INSIDE / "gfxgate_foreground.py", tree.root, tree.tests)),
        test,
        *_settings(tree, scratch),
        *("-o", f"cache_dir={scratch / 'cache'}", "-v", "-rsxX"),
        *pytest_args,
    ]


def plain_command(
    python: Path | str, tree: TestTree, test: str, pytest_args: Sequence[str] = ()
) -> list[str]:
    """The command with which PyTorch's CI would run one id. Start it in `tree.tests`."""
    if tree.plain:
        return [str(python), str(INSIDE / "gfxgate_plain.py"), str(tree.tests), test]
    file = ids.file_of(test)
    if tree.is_checkout and _calls_run_tests(tree.path_of(file)):
        only = [] if ids.is_file(test) else ["--pytest-single-test", test]
        return [*_interpreter(python, tree), file, "--use-pytest", *only, *pytest_args]
    return [str(python), "-m", "pytest", test, *pytest_args]


def working_directory(tree: TestTree, scratch: Path) -> Path:
    """Make a folder in which a test can write, and finds what it would find in `tree.tests`.

    For a checkout, the folder above it has what the root has, since tests open `../benchmarks`.
    """
    root = scratch / "work"
    (folder := root / tree.tests.relative_to(tree.root)).mkdir(parents=True, exist_ok=True)
    for real, mirror in {tree.root: root, tree.tests: folder}.items():
        with suppress(OSError):  # Windows lets few users make links.
            for entry in real.absolute().iterdir():
                if not entry.name.startswith((".", "__")) and mirror / entry.name != folder:
                    (mirror / entry.name).symlink_to(entry, entry.is_dir())
    return folder


def may_preload(tree: TestTree, task: Task) -> bool:
    """Whether importing torch early is safe: a file or its helpers may set variables first."""
    path = tree.path_of(task.file)
    source = path.read_text("utf-8", "replace")
    preamble, *rest = re.split(r"(?m)^(?:import|from) torch\b", source, maxsplit=1)
    if task.variant or task.distributed or not rest:
        return False
    imports_neighbour = any(
        (folder / f"{module}.py").exists() or (folder / module / "__init__.py").exists()
        for module in re.findall(r"(?m)^\s*(?:import|from) (\w+)", preamble)
        for folder in (path.parent, tree.tests)
    )
    return not imports_neighbour and not re.search(r"environ|putenv|sys\.modules", preamble)


def order_for(
    task: Task,
    tree: TestTree,
    options: Options,
    scratch: Path,
    *,
    gpu: bool,
    unavailable: tuple[str, ...],
    in_flight: Path,
    durable: bool,
    marks: tuple[str, str],
) -> Order:
    """`unavailable` names the packages that the tests need and the venv lacks."""
    tree = _resolved(tree)
    return Order(
        file=task.file,
        variant=task.variant,
        path=str(tree.path_of(task.file)),
        root=str(tree.root),
        in_checkout=tree.is_checkout,
        arguments=_worker_arguments(tree, options, scratch),
        unavailable=unavailable,
        discovered=task.discovered,
        isolated=task.isolated,
        gpu=gpu,
        speedups=options.speedups,
        lean=options.speedups and not options.pytest_arg and _needs_no_plugins(tree),
        timeout=options.timeout,
        startup_timeout=options.startup_timeout,
        exit_grace=options.exit_grace,
        in_flight=str(in_flight),
        durable=durable,
        start_mark=marks[0],
        failure_mark=marks[1],
    )


def _resolved(tree: TestTree) -> TestTree:
    """pytest starts in the root, and so sees the paths with the links in the root resolved."""
    root = tree.root.resolve()
    return TestTree(root, root / tree.tests.relative_to(tree.root), tree.plain)


def _needs_no_plugins(tree: TestTree) -> bool:
    """PyTorch's tests and the bundled ones need no plugin. A user's folder may need any."""
    return tree.is_checkout or tree.root.parent == INSIDE.resolve().parent


def _interpreter(python: Path | str, tree: TestTree) -> list[str]:
    """PyTorch's CI makes it an error to mix bytes and str."""
    return [str(python), "-bb"] if tree.is_checkout else [str(python)]


def _calls_run_tests(path: Path) -> bool:
    """A file that cannot be read is taken to call it, since nearly all of PyTorch's files do."""
    try:
        return re.search(rb"(?m)^ +(\w+\.)*run_tests\(", path.read_bytes()) is not None
    except OSError:
        return True


def _settings(tree: TestTree, scratch: Path) -> list[str]:
    candidates = [tree.pytest_ini, *(tree.root / name for name in _OTHER_SETTINGS)]
    ini = next(filter(Path.is_file, candidates), None)
    if not ini:  # Or pytest would take the settings of whatever project lies above.
        (ini := scratch / "pytest.ini").write_text("[pytest]\n")
    # pytest expands variables in --rootdir, and without it takes the settings' folder.
    root = [] if ini.parent == tree.root else [f"--rootdir={tree.root}"]
    return ["-c", str(ini), *root, f"--confcutdir={tree.root}", "--capture=no", "-p", "no:xdist"]


def _worker_arguments(tree: TestTree, options: Options, scratch: Path) -> list[str]:
    cache = (
        ["-o", f"cache_dir={scratch / 'cache'}"] if options.cache else ["-p", "no:cacheprovider"]
    )
    return [
        *_settings(tree, scratch),
        *("-qq", "--no-header", "--no-summary", "--color=no", "-p", "no:faulthandler"),
        *cache,
        *(["-k", options.keyword] if options.keyword else []),
        *options.pytest_arg,
    ]
