"""A printed rerun or bisect command, `replay` and `debug` set a test up as its run did."""

import shlex
from typing import Literal, get_args, get_origin

import pytest
from msgspec.structs import replace

from gfxgate import catalog, commands
from gfxgate.cli import investigate, run_flags
from gfxgate.cli.parsing import Parser
from gfxgate.investigate import recorded, trust
from gfxgate.options import DECLARED, Options, Role, default_of, type_of, with_role
from gfxgate.records import Cell, Run, Source, Wheel
from gfxgate.results.folder import RunFolder
from gfxgate.runner import variables
from lab import linux_only

pytestmark = linux_only

TEST = "test_a.py::test_x"
# They choose tests, share them out, end the run early, or belong to one command.
LEFT_OUT = {
    *with_role(Role.GROUPS | Role.NARROWING | Role.ORDER | Role.SHARDING | Role.DURATIONS),
    *with_role(Role.OF_ONE_COMMAND),
    *("workers", "time_limit", "max_retried", "max_failures"),
}
TEXTS = {
    "torch": "2.11",
    "family": "gfx1151",
    "python": "3.13",
    "torch_version": "2.10.0+rocm7.14.0",
    "pin": "numpy==2.0",
    "suite": "default",
    "pytorch_version": "2.9",
    "pytest_arg": "-W error",
    "env": "KNOB=a 'b'",
}


def other_value(name, folder):
    """A value that the option takes, other than its default."""
    kind, default, text = type_of(name), default_of(name), TEXTS.get(name, str(folder))
    if kind is bool:
        return not default
    if kind in (int, float):
        return kind(default + 2)
    if get_origin(kind) is Literal:
        return next(choice for choice in get_args(kind) if choice != default)
    return (text,) if get_origin(kind) is tuple else text


def run_with(**given):
    options = Options(**given)
    channel, family = options.torch or "2.10", options.family or "gfx110X"
    return Run(
        cell=Cell(channel, family, "linux", options.python or "3.12", options.suite),
        options=options,
        wheel=Wheel(options.torch_version or f"{channel}.0+rocm7.13.0"),
        variables=variables.of_options(options),
    )


def given_by(command):
    """The options of a printed command, as gfxgate reads them."""
    parser = Parser(prog="gfxgate")
    subcommands = parser.add_subparsers()
    run_flags.add_to(subcommands.add_parser("run"))
    investigate.add_commands(subcommands)
    return run_flags.given_in(parser.parse_args(shlex.split(command)[1:]))


def test_the_printed_commands_repeat_every_option_that_bears_on_a_test(tmp_path, capsys):
    chosen_by_bisect = with_role(Role.BUILD | Role.RULES | Role.RETRIES)
    for name in DECLARED:
        value = other_value(name, tmp_path)
        run = run_with(**{name: value})
        rerun = given_by(commands.rerun(run, [TEST]))
        bisect = given_by(commands.bisect("2.9.0", run, TEST))
        assert (rerun.get(name) == value) == (name not in LEFT_OUT), name
        assert (bisect.get(name) == value) == (name not in [*LEFT_OUT, *chosen_by_bisect]), name
    assert "no effect" not in capsys.readouterr().err


@pytest.mark.parametrize("name", sorted(DECLARED.keys() - LEFT_OUT))
def test_replay_and_debug_repeat_every_option_that_bears_on_a_test(name, tmp_path, monkeypatch):
    """Rules, package versions and PyTorch's lists are taken from what the run recorded of them."""
    monkeypatch.setenv("GFXGATE_HOME", str(tmp_path / "home"))
    for file in ("given/bin/python", "given/test/test_a.py", "torch-2.10.0-py3-none-any.whl"):
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).touch()
    value = {
        "wheel": (str(tmp_path / "torch-2.10.0-py3-none-any.whl"),),
        "index": "https://example.invalid/whl/",
        "ref": "c0ffee" + "0" * 34,
    }.get(name) or other_value(name, tmp_path / "given")
    run = run_with(**{name: value})
    effects = {
        "pytorch_dir": {"source": Source(value)},
        "source_url": {"source": Source("checkout", value)},
        "ref": {"source": Source("checkout", "https://example.invalid/pytorch", value)},
        "pin": {"packages": {"numpy": "2.0"}},
        "slow_tests": {"variables": {"SLOW_TESTS_FILE": value}},
        "disabled_tests": {"variables": {"DISABLED_TESTS_FILE": value}},
        "skips": {"rules": ("a rule",)},
        "pytorch_version": {"rules": ("a rule",)},
    }.get(name, {})
    run = replace(run, **effects)
    trust.remember_run(run)
    request = recorded.request_like(run, {}, catalog.load(), trusted=True)
    if "variables" in effects:
        assert variables.of_options(request.options) == run.variables
    elif "rules" in effects:
        assert request.rules == run.rules
    else:  # A replay shows the first attempt.
        assert getattr(request.options, name) == (0 if name == "retries" else value)


def test_the_rerun_of_a_run_without_rules_has_none_and_takes_secrets_from_the_shell():
    run = run_with(debug=True, skips=("rules.toml",), env=("HF_TOKEN=hunter2",))
    assert commands.rerun(run, [TEST]).endswith(f"--no-default-skips --env HF_TOKEN {TEST}")


def test_the_printed_command_and_replay_give_the_runs_outcomes(lab):
    lab.gpus("gfx1100", "gfx1100")
    lab.tests(
        "def test_slow(): time.sleep(30)",
        "def test_two(): assert os.environ['HIP_VISIBLE_DEVICES'] == '0'",
    )
    ran = lab.run_on_gpu("--timeout", "2", "--gpu-policy", "all", "--retries", "0").exits(1)
    assert ran.outcomes == {"test_slow": "timed-out", "test_two": "failed"}
    command = commands.rerun(RunFolder(ran.folder).read_run(), ["test_a.py"])
    for words in (shlex.split(command)[1:], ["replay", ran.folder]):
        assert lab.gfxgate(*words, *lab.fresh_out()).outcomes == ran.outcomes
