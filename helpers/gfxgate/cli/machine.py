"""Commands about this machine and the indexes: doctor, wheels, prune, plugin-path."""

import argparse
import time
from pathlib import Path

from gfxgate import catalog, console, paths, values, versions
from gfxgate.catalog import SYSTEMS
from gfxgate.checkout import fetch
from gfxgate.cli import run_options
from gfxgate.cli.parsing import Commands, command
from gfxgate.errors import NoWheel
from gfxgate.install import wheel
from gfxgate.install.venv import THIS_PYTHON, Venv
from gfxgate.install.wheel import WheelQuery
from gfxgate.options import Options
from gfxgate.paths import INSIDE
from gfxgate.pipeline import doctor
from gfxgate.records import THIS_OS


def add_commands(commands: Commands) -> None:
    parser = command(commands, "doctor", check_machine)
    parser.add_argument("--family", default="", help="the family that the machine should have")
    parser.add_argument(
        "--venv", type=values.path, default="", help="the torch to probe with (the active one)"
    )
    parser.add_argument(
        "--device-timeout", type=values.seconds, default=Options().device_timeout, metavar="S"
    )

    parser = command(commands, "wheels", wheels)
    parser.add_argument("--torch", required=True, metavar="CHANNEL")
    parser.add_argument("--family", required=True)
    parser.add_argument("--index", default="", metavar="NAME|URL")
    parser.add_argument("--python", type=values.python, default=THIS_PYTHON, metavar="X.Y")
    parser.add_argument("--os", choices=SYSTEMS, default=THIS_OS)
    parser.add_argument(
        "--all",
        action="store_true",
        help="include builds that lack a wheel for this Python, system or family",
    )
    parser.add_argument("--json", action="store_true")

    parser = command(commands, "prune", prune)
    parser.add_argument(
        "--older-than", type=values.whole(0), default=0, metavar="DAYS", help="keep what is newer"
    )
    command(commands, "plugin-path", plugin_path)


def check_machine(arguments: argparse.Namespace) -> int:
    """Say which GPUs are here, their family, and what is wrong."""
    loaded = catalog.load()
    family = loaded.family(arguments.family) if arguments.family else None
    doctor.examine(
        loaded, family, Path(arguments.venv) if arguments.venv else None, arguments.device_timeout
    )
    return 0


def wheels(arguments: argparse.Namespace) -> int:
    """List the builds on the index, newest first."""
    loaded = catalog.load()
    index = arguments.index or run_options.defaults(loaded).get("index", "")
    python, os = arguments.python, arguments.os
    query = WheelQuery.of(
        loaded, arguments.torch, loaded.family(arguments.family), python, index, os=os
    )
    builds = wheel.listed(query)
    shown = builds if arguments.all else list(filter(query.is_met_by, builds))
    if not arguments.all:
        for remark in query.passed_over(builds):
            console.note(f"{remark}; --all shows them")
    if any(versions.is_dev_build(build.version) for build in shown):
        console.note("dev builds have no order, so the first of them may not be the newest")
    if shown and (remark := wheel.age_remark(query.channel, shown[0].version)):
        console.note(remark)
    if arguments.json:
        console.say_json(
            [
                {
                    "version": build.version,
                    "rocm": versions.rocm_of(build.version),
                    "date": versions.date_of(build.version),
                    "index": str(build.index),
                    "tags": sorted(map(str, build.tags)),
                    "missing_targets": build.missing_targets,
                }
                for build in shown
            ]
        )
    else:
        for build in shown:
            console.say(f"{build.version:<44} {build.index}")
    if not shown:
        index_urls = ", ".join(map(str, query.index_urls)) or "the usual index"
        raise NoWheel(f"there is no wheel of {query} in {index_urls}. Try another --index.")
    return 0


def prune(arguments: argparse.Namespace) -> int:
    """Remove the venvs, checkouts and downloads that gfxgate keeps. Results stay."""
    cutoff = time.time() - arguments.older_than * 86400

    def old(folder: Path) -> list[Path]:
        return [
            path
            for path in sorted(folder.glob("*"))
            if path.is_dir() and path.stat().st_mtime <= cutoff
        ]

    removals = {path: Venv(path).remove_if_idle() for path in old(paths.venvs())}
    removals |= {path: fetch.remove_if_idle(path) for path in old(paths.sources())}
    for path, removed in removals.items():
        console.say(f"removed {path}" if removed else f"kept {path}, which a run is using")
    return 0


def plugin_path(arguments: argparse.Namespace) -> int:
    """Print the folder of the plugin that applies a deselect.txt under plain pytest."""
    console.say(str(INSIDE))
    return 0
