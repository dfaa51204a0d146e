"""Packaging, the promise that stored files keep opening, and docs that match the product."""

import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import nox
import pytest
import tomli
import yaml
from uv import find_uv_bin

from gfxgate.cli import main
from gfxgate.install.venv import interpreter_in
from lab import ROOT, passing

PAGES = [ROOT / "README.md", ROOT / "skips" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_noxfiles_header_lists_the_projects_dependencies():
    project = tomli.loads((ROOT / "pyproject.toml").read_text())["project"]
    header = nox.project.load_toml(ROOT / "noxfile.py")
    assert (header["dependencies"], header["requires-python"]) == (
        project["dependencies"],
        project["requires-python"],
    )


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_installed_gfxgate_works_outside_the_checkout(lab, way):
    def uv(*words):
        subprocess.run(
            [find_uv_bin(), "-q", *map(str, words)], env=lab.env, cwd=lab.path, check=True
        )

    project, venv = lab.path / "project", lab.path / "venv"
    for name in ("helpers", "skips"):
        shutil.copytree(ROOT / name, project / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, project)
    uv("venv", "--python", sys.executable, venv)
    # It borrows our dependencies and hatchling, so that no index is needed.
    Path(sysconfig.get_path("purelib", vars={"base": str(venv)}), "borrowed.pth").write_text(
        sysconfig.get_path("purelib")
    )
    if way == "wheel":
        uv(
            "build",
            "--wheel",
            "--no-build-isolation",
            "--python",
            sys.executable,
            "--out-dir",
            "dist",
            project,
        )
        (source,) = lab.path.glob("dist/*.whl")
    else:
        for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "all"]):
            lab.git(*words, tree=project)
        source = f"git+{project.as_uri()}"
    uv("pip", "install", "--no-deps", "--no-build-isolation", "--python", venv, source)
    shutil.rmtree(project / "helpers")

    lab.tests(passing("RNN_dropout_state", "other"), name="test_nn.py")
    command = [
        interpreter_in(venv).with_name("gfxgate"),
        "run",
        *lab.options("--family", "gfx110X"),
    ]
    done = subprocess.run(
        command, env=lab.env, cwd=lab.path, capture_output=True, text=True, check=False
    )
    assert "1 passed, 1 deselected" in done.stdout, done.stderr


def test_files_of_format_1_still_open_whole(lab):
    """tests/data/format-1 was written by release 0.1.0. Never regenerate it."""
    stored = shutil.copytree(ROOT / "tests" / "data" / "format-1", lab.path / "stored")
    expected = {
        "test_passes": "passed",
        "test_fails": "failed",
        "test_flaky": "flaky",
        "test_hidden": "deselected",
    }
    report = lab.gfxgate("report", stored / "run", "--out", "a").exits(0)
    assert report.outcomes == expected
    assert report.read("results.jsonl").count('"reason":"Hangs."') == 1
    record = stored / "run" / "run.json"
    record.write_text(re.sub(r'"finished": ".*"', '"finished": ""', record.read_text()))
    assert lab.gfxgate("report", stored / "run", "--out", "from-journal").outcomes == expected
    lab.gfxgate("skips", "list", "--family", "gfx130X", "test_hidden", cwd=stored).exits(
        0, "decides: skip"
    )

    record.write_text(record.read_text().replace('"format": 1', '"format": 2'))
    lab.gfxgate("compare", stored / "run", "a").exits(2, "needs a newer gfxgate")


def helps(capsys, *command):
    """The help of each command, by its name."""
    with pytest.raises(SystemExit):
        main([*command, "--help"])
    text = capsys.readouterr().out
    below = re.findall(r"(?m)^    ([a-z-]+)", text.partition("\ncommands:")[2])
    found = {name: own for one in below for name, own in helps(capsys, *command, one).items()}
    return found or {" ".join(command): text}


def flags_in(text):
    """Whole flags. `--no-cache` and `--[no-]cache` count as `--cache`."""
    return set(re.findall(r"(?<![\w-])--(?:no-|\[no-\])?([a-z][\w-]*)", text))


def test_the_docs_name_every_command_and_flag_and_only_real_ones(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "1000")
    real = {name: flags_in(text) for name, text in helps(capsys).items()}
    manual = "\n".join(page.read_text("utf-8") for page in PAGES)
    assert {"run", "skips audit"} < real.keys()
    assert [name for name in real if not re.search(rf"(gfxgate |`){name}\b", manual)] == []
    assert set().union(*real.values()) - flags_in(manual) - {"help"} == set()
    for name, flags in real.items():
        for line in re.findall(rf"gfxgate {name} ([^`|&\n]*)", manual):
            assert flags_in(re.sub(r'"[^"]*"| -- .*', "", line)) <= flags, line


def anchors_in(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_in_the_docs_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            assert not anchor or anchor in anchors_in(target), (page, path, anchor)


def test_the_workflow_uses_only_what_the_matrix_gives(lab):
    text = (ROOT / ".github" / "workflows" / "nightly.yml").read_text()
    assert set(re.findall(r"matrix\.(\w+)", text)) - {"json", "outputs"} <= set(
        lab.gfxgate("matrix").json["include"][0]
    )
    uploads = [
        step
        for step in yaml.safe_load(text)["jobs"]["test"]["steps"]
        if "upload-artifact" in step.get("uses", "")
    ]
    assert [step["if"] for step in uploads] == ["always()"]
