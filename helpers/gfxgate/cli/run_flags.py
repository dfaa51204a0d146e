"""The flags of `gfxgate run`, which the commands that make runs of their own share."""

import argparse
from collections.abc import Callable
from typing import Any

from gfxgate import versions
from gfxgate.cli import parsing
from gfxgate.cli.parsing import Parser
from gfxgate.options import Options
from gfxgate.request import FROM_CHECKOUT

_Add = Callable[..., object]
_SWITCH = argparse.BooleanOptionalAction


def add_to(parser: Parser) -> None:
    """Options that are not given stay absent, so that the other sources can fill them in."""
    parser.argument_default = argparse.SUPPRESS
    parser.add_ids("a test such as test_nn.py::TestNN::test_x, a class, or a file")
    _wheel_and_machine(parser.add_argument_group("the wheel and the machine").add_argument)
    _source(parser.add_argument_group("the source").add_argument)
    _selection(parser.add_argument_group("which tests").add_argument)
    _rules(parser.add_argument_group("rules").add_argument)
    _running(parser.add_argument_group("how they run").add_argument)
    _command(parser.add_argument_group("this command").add_argument)


def _wheel_and_machine(add: _Add) -> None:
    add("--torch", metavar="CHANNEL", help="2.9, 2.10, nightly, or any other release")
    add(
        "--family",
        "--amdgpu-family",
        metavar="NAME",
        help="a family, a target, cpu or cuda (detected)",
    )
    add("--python", type=parsing.python, metavar="X.Y", help="the venv's Python (gfxgate's own)")
    add("--index", metavar="NAME|URL", help="one index in place of the channel's")
    add(
        "--torch-version",
        type=parsing.version,
        metavar="V",
        help="this build rather than the newest",
    )
    add(
        "--wheel",
        action="append",
        type=parsing.path,
        metavar="FILE",
        help="a local wheel; repeatable",
    )
    add("--venv", type=parsing.path, metavar="DIR", help="use this environment as it is")
    add(
        "--pin",
        action="append",
        type=parsing.pin,
        metavar="NAME==V",
        help="overrides a pin of the checkout",
    )
    add(
        "--rocm-devel",
        action="store_true",
        help="add rocm[devel] and its paths, for tests that compile",
    )
    add("--host-check", action=_SWITCH, help="look for the GPU before downloading (on)")
    add("--device-timeout", type=parsing.seconds, metavar="S", help="for one probe of a GPU (120)")


def _source(add: _Add) -> None:
    add(
        "--pytorch-dir",
        type=parsing.path,
        metavar="DIR",
        help="an existing tree; it is never written to",
    )
    add("--source-url", metavar="URL", help="one repository in place of the channel's")
    add("--ref", metavar="REF", help="a branch, tag or commit in place of the wheel's own")
    add("--allow-version-mismatch", action="store_true", help="accept tests of another major.minor")


def _selection(add: _Add) -> None:
    add(
        "--suite",
        "--test-config",
        metavar="NAME",
        help="smoke, core (the default), recommended, default, distributed or inductor",
    )
    add(
        "--include",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="these files under test/, or ids, in place of the suite's",
    )
    add(
        "--exclude",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="leave out these files, folders or ids",
    )
    add("-k", dest="keyword", metavar="EXPR", help="a pytest expression; the rules still apply")
    add("--variant", metavar="NAME", help="only this distributed backend, or `inductor`")
    add(
        "--in-order",
        action="store_true",
        help="run each file's ids in the order given, in one process",
    )
    add("--isolate", action="store_true", help="give every test a process of its own")
    for group in ("jit-executor", "distributed", "quantization"):
        add(
            f"--exclude-{group}",
            action=_SWITCH,
            help="leave this group out of the default suite (on)",
        )
    add(
        "--slow-tests",
        type=_slow_list,
        metavar="FILE|checkout",
        help="skip the tests in PyTorch's slow list",
    )
    add(
        "--disabled-tests",
        type=parsing.path,
        metavar="FILE",
        help="skip the tests in PyTorch's disabled list",
    )
    add(
        "--shard",
        type=parsing.whole(0, 1000),
        metavar="N",
        help="this machine's part, counted from 1",
    )
    add(
        "--num-shards",
        type=parsing.whole(0, 1000),
        metavar="M",
        help="the number of parts; 0 is no sharding",
    )
    add(
        "--durations",
        type=parsing.path,
        metavar="RUN",
        help="balance the shards by this earlier run's times",
    )


def _rules(add: _Add) -> None:
    add(
        "--skips",
        action="append",
        metavar="PATH",
        help="more rules: TOML, or TheRock's skip_tests folder",
    )
    add("--default-skips", action=_SWITCH, help="apply the shipped rules (on)")
    add(
        "--known-failures",
        choices=["run", "skip"],
        help="`skip` deselects xfail and flaky tests too",
    )
    add(
        "--debug",
        action="store_true",
        help="run only the tests that rules cover, with the rules off",
    )
    add(
        "--pytorch-version",
        type=_rules_version,
        metavar="X.Y|all",
        help="judge rules by this torch version",
    )


def _running(add: _Add) -> None:
    add(
        "--workers",
        type=parsing.whole(1, 256),
        metavar="N",
        help="processes at once (one for each GPU)",
    )
    add("--device-query", choices=["unique", "all", "auto"], help="`unique` uses one GPU only")
    add(
        "--gpu-policy",
        choices=["single", "all", "auto"],
        help="the GPUs that a test sees (auto: all if distributed)",
    )
    add("--timeout", type=parsing.seconds, metavar="S", help="for one test (900)")
    add("--startup-timeout", type=parsing.seconds, metavar="S", help="for importing one file (600)")
    add(
        "--exit-grace",
        type=parsing.seconds,
        metavar="S",
        help="for a process to exit after its last test (10)",
    )
    add(
        "--time-limit",
        type=parsing.seconds,
        metavar="S",
        help="end the run tidily after this long, such as 5.5h",
    )
    add(
        "--retries",
        type=parsing.whole(0, 100),
        metavar="N",
        help="more attempts at a failure or a crash (1)",
    )
    add(
        "--max-retried",
        type=parsing.whole(0),
        metavar="N",
        help="how many tests may be retried (20)",
    )
    add("--max-failures", type=parsing.whole(0), metavar="N", help="stop after this many failures")
    add(
        "--pytest-arg",
        action="append",
        metavar="ARG",
        help="passed to pytest; write --pytest-arg=-x",
    )
    add(
        "--env",
        action="append",
        type=parsing.variable,
        metavar="NAME=VALUE",
        help="a variable for the tests",
    )
    add("--cache", action=_SWITCH, help="give pytest a cache (on); it is never in the checkout")
    add("--speedups", action=_SWITCH, help="the speed-ups in docs/performance.md (on)")


def _command(add: _Add) -> None:
    add(
        "--out",
        type=parsing.path,
        metavar="DIR",
        help="the run's folder (a new one under results/)",
    )
    add("--resume", action="store_true", help="run what is missing in --out")
    add("--dry-run", action="store_true", help="show what would be installed, fetched and run")
    add(
        "--install-only",
        action="store_true",
        help="get the venv and the source ready; needs no GPU",
    )
    add("--no-install", action="store_true", help="use what the venv holds, and read no index")


def _slow_list(text: str) -> str:
    return text if text == FROM_CHECKOUT else parsing.path(text)


def _rules_version(text: str) -> str:
    return text if text in ("", "all") else versions.series(parsing.version(text))


def new_parser() -> Parser:
    parser = Parser(prog="gfxgate run")
    add_to(parser)
    return parser


def given_in(arguments: argparse.Namespace) -> dict[str, Any]:
    return {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in vars(arguments).items()
        if name in Options.__struct_fields__ and value not in ([], None)
    }
