"""gfxgate matrix."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gfxgate import catalog, console, matrix, values
from gfxgate.catalog import SYSTEMS, Catalog
from gfxgate.cli import run_flags
from gfxgate.cli.history import file
from gfxgate.cli.parsing import Commands, Parser, command
from gfxgate.cli.shared_flags import words
from gfxgate.errors import BadInput
from gfxgate.history import optional
from gfxgate.history.storage import reading
from gfxgate.matrix import Matrix, builds, from_history, slurm
from gfxgate.options import DECLARED
from gfxgate.planning import names
from gfxgate.text import redact, unknown

MATRIX_PYTHON = "3.12"
_NARROWING = ("include", "exclude", "keyword", "budget")
_TEST_NAME = re.compile(r"^test_|^Test|[./]")
"""Tells a test that follows --suite from a misspelled suite, since no tree is here to look in."""


def add_commands(commands: Commands) -> None:
    parser = command(commands, "matrix", print_matrix)
    for flags, default in (
        (["--torch", "--channel"], "those of the default matrix"),
        (["--torch-version"], "the newest build of each channel"),
        (["--family"], "every ROCm family"),
        (["--os"], "both"),
        (["--python"], MATRIX_PYTHON),
        (["--suite"], "core"),
    ):
        parser.add_argument(
            *flags, nargs="+", action="extend", default=[], help=f"one or more ({default})"
        )
    parser.add_argument(
        "--num-shards",
        type=values.whole(0, 1000),
        default=0,
        metavar="M",
        help="for each cell (the suite's own)",
    )
    parser.add_argument("--index", default="", metavar="NAME|URL", help="one index for all cells")
    parser.add_argument(
        "--pin", action="store_true", help="read the index now, and pin each cell's wheel"
    )
    parser.add_argument("--runner", default="", metavar="LABEL", help="in place of the catalog's")
    runnerless = parser.add_mutually_exclusive_group()
    runnerless.add_argument(
        "--with-runnerless", action="store_true", help="keep the cells that have no runner label"
    )
    runnerless.add_argument(
        "--inspect-runnerless",
        action="store_true",
        help="give each wheel that has no runner a job that inspects it",
    )
    parser.add_argument(
        "--trial", action="store_true", help="add jobs that run the tests that rules cover"
    )
    file.add_flag(parser, "balance the shards by the durations in this history")
    parser.add_argument(
        "--durations",
        default="",
        metavar="DIR",
        help="where the jobs find durations; with --history they are written there",
    )
    parser.add_argument(
        "--new-builds-only",
        action="store_true",
        help="pin, and leave out the cells whose wheel has a full verdict in the history",
    )
    parser.add_argument(
        "--format",
        choices=("github", "slurm"),
        default="github",
        help="JSON for GitHub Actions, or a script that submits the jobs to Slurm",
    )
    _add_flags_of_run(parser)


def _add_flags_of_run(parser: Parser) -> None:
    group = parser.add_argument_group("passed on to each job")
    for name in ("rocm_devel", *_NARROWING):
        run_flags.add_one(group, name)
    # The path stays as it is written, since it is the runner's.
    group.add_argument(
        "--wheel", action="append", default=[], metavar="FILE", help=DECLARED["wheel"].help
    )
    parser.rewrite = run_flags.each_wheel_flagged
    parser.add_ids("as --include")


def print_matrix(arguments: argparse.Namespace) -> int:
    """Print the CI matrix: JSON for GitHub Actions, or a script for Slurm."""
    settings = catalog.load()
    jobs = matrix.build(settings, _filters(arguments, settings))
    history = file.named(arguments)
    if arguments.new_builds_only:
        history = file.named_or_default(arguments)
    if history:
        jobs = _with_history(jobs, history, arguments)
    elif arguments.durations:
        jobs = jobs.with_options("--durations", arguments.durations)
    if arguments.format == "slurm":
        console.say_verbatim(slurm.script(settings, jobs, str(history or "")))
    else:
        console.say_json(jobs)
    return 0


def _with_history(jobs: Matrix, path: Path, arguments: argparse.Namespace) -> Matrix:
    if not optional.present(path, "every cell runs, without durations"):
        return jobs
    with reading.opened(path) as history:
        if arguments.new_builds_only:
            jobs = from_history.new_builds_only(jobs, history)
        folder = from_history.save_durations(jobs, history, arguments.durations)
    return jobs.with_options("--durations", folder)


def _filters(arguments: argparse.Namespace, settings: Catalog) -> matrix.Filters:
    for_slurm = arguments.format == "slurm"
    systems = words(arguments.os) or (["linux"] if for_slurm else SYSTEMS)
    for name in set(systems) - set(SYSTEMS):
        raise BadInput(unknown("system", name, SYSTEMS))
    if for_slurm and "windows" in systems:
        raise BadInput("Slurm runs Linux jobs only. Drop `windows` from --os.")
    if arguments.index:
        settings.index(arguments.index)
    if redact(arguments.index) != arguments.index:
        raise BadInput(
            "a matrix is public, and this index holds credentials. "
            "Name it in gfxgate.toml, or use .netrc."
        )
    if arguments.wheel and (arguments.torch_version or arguments.new_builds_only):
        raise BadInput("--wheel names the build. Drop --torch-version and --new-builds-only.")
    tests = [
        word
        for word in arguments.suite
        if _TEST_NAME.search(word) and word.partition(",")[0] not in settings.suites
    ]
    suites = words(word for word in arguments.suite if word not in tests)
    return matrix.Filters(
        channels=words(arguments.torch),
        families=words(arguments.family),
        systems=[system for system in SYSTEMS if system in systems],
        pythons=_parsed("--python", values.python, arguments.python) or _pythons(arguments.wheel),
        suites=suites or ["core"],
        num_shards=arguments.num_shards,
        index=arguments.index,
        pin=arguments.pin or arguments.new_builds_only,
        with_runnerless=arguments.with_runnerless or for_slurm,
        torch_versions=_parsed("--torch-version", values.version, arguments.torch_version),
        most_jobs=slurm.ARRAY_LIMIT if for_slurm else matrix.GITHUB_LIMIT,
        runner=arguments.runner,
        wheels=arguments.wheel,
        rocm_devel="rocm_devel" in arguments,
        narrowing=_narrowing(arguments, [*tests, *getattr(arguments, "ids", ())]),
        inspect_runnerless=arguments.inspect_runnerless,
        trial=arguments.trial,
    )


def _pythons(wheels: list[str]) -> list[str]:
    """The default Python, or the one that a local torch was built for."""
    tags = builds.local_torch(wheels)[1] if wheels else ()
    own = {f"3.{tag.interpreter[3:]}" for tag in tags if tag.interpreter.startswith("cp3")}
    return sorted(own) or [MATRIX_PYTHON]


def _narrowing(arguments: argparse.Namespace, tests: list[str]) -> dict[str, Any]:
    given = {name: getattr(arguments, name, ()) for name in _NARROWING}
    given["include"] = tuple(names.joined([*given["include"], *tests]))
    given["exclude"] = tuple(given["exclude"])
    return {name: value for name, value in given.items() if value}


def _parsed(flag: str, parse: Callable[[str], str], arguments: list[str]) -> list[str]:
    try:
        return [parse(word) for word in words(arguments)]
    except argparse.ArgumentTypeError as error:
        raise BadInput(f"{flag}: {error}.") from None
