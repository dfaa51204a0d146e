"""The shell commands that run some of a run's tests again."""

from collections.abc import Mapping, Sequence

from gfxgate.records import Run
from gfxgate.text import quoted, shell_command


def rerun(run: Run, ids: Sequence[str], variant: str = "", extra: Sequence[str] = ()) -> str:
    options, source = run.options, run.source
    flags = [("--family", run.cell.family), ("--venv", options.venv)]
    if not options.venv:
        flags += [
            ("--torch", run.cell.channel),
            ("--python", run.cell.python),
            ("--index", options.index),
        ]
        flags += [("--wheel", path) for path in options.wheel] or [("--torch-version", run.version)]
    flags += [("--pytorch-dir", options.pytorch_dir), ("--source-url", options.source_url)]
    flags += [("--ref", source.commit)] if source and source.fetched and not source.exact else []
    flags += [("--suite", options.suite if options.suite != "core" else ""), ("--variant", variant)]
    flags += [("--env", pair) for pair in options.env]
    words = [word for flag in flags if flag[1] for word in flag]
    words += [f"--pytest-arg={argument}" for argument in options.pytest_arg]
    words += ["--allow-version-mismatch"] * options.allow_version_mismatch
    words += ["--rocm-devel"] * options.rocm_devel
    return shell_command(["gfxgate", "run", *words, *extra, *ids], run.cell.os)


def in_folder(folder: str, variables: Mapping[str, str], words: Sequence[str], os: str) -> str:
    """One line, for a POSIX shell or for PowerShell, that runs `words` there with `variables`."""
    command, enter = shell_command(words, os), shell_command(["cd", folder], os)
    if os == "windows":
        settings = (f"${{env:{name}}} = {quoted(value, os)}" for name, value in variables.items())
        return "; ".join([enter, *settings, f"& {command}"])
    settings = (f"{name}={quoted(value, os)}" for name, value in variables.items())
    return f"{enter} && {' '.join([*settings, command])}"
