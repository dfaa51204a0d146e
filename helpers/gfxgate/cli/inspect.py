"""gfxgate inspect."""

import argparse
from contextlib import ExitStack
from pathlib import Path

from gfxgate import catalog, console, inspection, values
from gfxgate.catalog import Catalog
from gfxgate.cli import run_options
from gfxgate.cli.parsing import Commands, command
from gfxgate.errors import BadInput
from gfxgate.inspection.model import Build, TwoBuilds
from gfxgate.options import DECLARED, Options, flags_of
from gfxgate.pipeline import inspecting
from gfxgate.records import INSPECT
from gfxgate.reports import inspection as view
from gfxgate.request import Request

_BUILD_OPTIONS = ("torch", "torch_version", "index", "python")


def add_commands(commands: Commands) -> None:
    parser = command(commands, "inspect", inspect)
    parser.add_ids("wheels, a folder of wheels, or an environment", "WHEEL|FOLDER")
    parser.add_argument("--family", default="", help="fail for a gap that would break this family")
    parser.add_argument(
        "--baseline",
        nargs="+",
        action="extend",
        default=[],
        type=values.path,
        metavar="WHEEL|FOLDER",
        help="an earlier build: say what has been lost since",
    )
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")
    group = parser.add_argument_group("to install a build and inspect that")
    for name in _BUILD_OPTIONS:
        option = DECLARED[name]
        group.add_argument(
            *flags_of(name), type=option.parse, metavar=option.metavar, help=option.help
        )


def inspect(arguments: argparse.Namespace) -> int:
    """Find missing device code and libraries in wheels, with no GPU.

    Nothing that it reads is loaded or executed. It exits 1 for a gap, and 4 for an unknown layout.
    """
    settings = catalog.load()
    family = settings.family(arguments.family) if arguments.family else None
    baseline = _read(list(map(Path, arguments.baseline))) if arguments.baseline else None
    with ExitStack() as in_use:
        paths = _paths(arguments, settings, in_use)
        try:
            build = _read(paths)
        except TwoBuilds:
            if baseline or not _are_old_and_new(paths):
                raise
            console.step("compare", f"{paths[0]} is the baseline, and only {paths[1]} is judged")
            baseline, build = _read(paths[:1]), _read(paths[1:])
    found = inspection.examine(build, family, settings.inspection)
    if baseline:
        found = inspection.compared(found, inspection.examine(baseline, None, settings.inspection))
    if arguments.json:
        console.say_json(found)
    else:
        console.say_lines(view.lines(found))
    return found.verdict.exit_code


def _are_old_and_new(paths: list[Path]) -> bool:
    """`dist/*.whl` may give one build's wheels for two Pythons, and neither may go unjudged."""
    tags = {tuple(path.stem.split("-")[-3:]) for path in paths if path.suffix == ".whl"}
    return len(paths) == 2 and len(tags) < 2


def _paths(arguments: argparse.Namespace, settings: Catalog, in_use: ExitStack) -> list[Path]:
    paths = [Path(name).expanduser() for name in getattr(arguments, "ids", ())]
    chosen = {name: value for name in _BUILD_OPTIONS if (value := getattr(arguments, name))}
    if paths and chosen:
        flag = flags_of(next(iter(chosen)))[0]
        raise BadInput(f"{flag} chooses a build to install. Drop it, or the wheels and folders.")
    if paths:
        return paths
    if not (arguments.family and chosen.keys() & {"torch", "torch_version"}):
        raise BadInput("say what to inspect: wheels, a folder, or --torch with --family.")
    defaults = run_options.defaults(settings)
    given = {name: defaults[name] for name in ("index", "python") if name in defaults} | chosen
    options = Options(family=arguments.family, suite=INSPECT, default_skips=False, **given)
    return [inspecting.install(Request.of(options, settings), in_use)]


def _read(paths: list[Path]) -> Build:
    build = inspection.read(paths)
    if not (build.packages or build.libraries or build.archives):
        raise BadInput(
            f"{', '.join(map(str, paths))} holds no wheel, package or library. Check the path."
        )
    return build
