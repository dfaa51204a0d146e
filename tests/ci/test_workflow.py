"""The nightly's workflows, executed step by step, and the script for Slurm."""

import json
import re
import shutil
import subprocess
import threading
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

from gfxgate import catalog, cli
from lab import PYTHON, ROOT, linux_only, passing, wait_until
from recorded import record, result
from standins import actions

pytestmark = linux_only
WORKFLOW, PAGES, WATCHDOG = map(actions.workflow, ("nightly", "pages", "watchdog"))
FILTERS = f"--torch 2.10 --family gfx110X --os linux --python {PYTHON}"
MANY = "@pytest.mark.parametrize('n', range({}))\ndef test_many(n): pass\n"
ALL_GREEN = dict.fromkeys(("plan", "test", "gate"), "success")


@pytest.fixture
def night(lab, server, github):
    """Publishes a build with these tests, if any, and returns a run of the workflow."""
    actions.commit_caller(lab)

    def start(number, *tests, more="", event="workflow_dispatch", **inputs):
        if tests:
            lab.tests(*tests)
            build = f"2.10.0+rocm7.15.0a2026070{number}"
            server.publish("multi", build, commit=lab.commit(), targets=["gfx1100"])
        variables = {"GFXGATE_FILTERS": f"{FILTERS} {more}"}
        return actions.WorkflowRun(WORKFLOW, lab, ROOT, number, inputs, variables, event)

    return start


def test_three_nights_carry_the_history(lab, github, night):
    first = night(1, MANY.format(20))
    assert first.run() == ALL_GREEN, first.log
    assert lab.read("github/1/gfxgate-rules-patch/rules.patch") == ""

    second = night(2, MANY.format(8))
    assert second.run("plan", "test") == {"plan": "success", "test": "success"}, second.log
    (durations,) = github.glob("2/gfxgate-plan/durations/*.json")
    assert "test_a.py::test_many[19]" in durations.read_text()
    (github / "api-is-down").touch()
    assert second.run("gate")["gate"] == "failure"
    assert "::error::The history could not be fetched" in second.log
    assert not (github / "2/gfxgate-history").exists()
    (github / "api-is-down").unlink()
    assert second.run("gate")["gate"] == "failure"
    assert "8 tests ran, against 20" in second.log
    assert "pr create" not in lab.read("github/calls")

    broken = "def test_bad(): assert False, 'wrong sum'"
    inputs = {"gate-options": "--accept-drop", "pull-request": True}
    third = night(3, MANY.format(8), broken, **inputs)
    assert third.run() == {"plan": "success", "test": "failure", "gate": "failure"}, third.log
    assert [name for name, how in third.outcomes.items() if how == "failure"] == ["Test", "Gate"]
    assert json.loads(lab.read("github/3/gfxgate-report/run.json"))["accepted_drop"]
    assert "test_bad" in lab.read("github/3/gfxgate-rules-patch/rules.patch")
    assert "test_bad" in lab.git("show", "gfxgate/rules", tree=lab.path / "caller")
    assert "pr create --head gfxgate/rules --base main" in lab.read("github/calls")
    assert actions.WorkflowRun(PAGES, lab, ROOT, 3).run() == {"deploy": "success"}
    page, reports = lab.read("deployed/index.html"), list(lab.path.glob("deployed/reports/*"))
    assert [f"reports/{report.name}/" in page for report in reports] == [True] * 3

    unchanged = night(4, more="--new-builds-only")
    assert unchanged.run() == {"plan": "success", "test": "skipped", "gate": "skipped"}
    shutil.rmtree(lab.path / "deployed")
    assert actions.WorkflowRun(PAGES, lab, ROOT, 4).run() == {"deploy": "success"}
    assert not (lab.path / "deployed").exists()


def test_trials_remove_the_skip_that_is_no_longer_needed(lab, github, night):
    rules = {"tests": ["test_mended", "test_broken"], "family": "gfx110X", "torch": "==2.10"}
    lab.rules(rules | {"os": "linux"}, name="caller/skips/test_a.toml")
    lab.write("gfxgate.toml", lab.read("gfxgate.toml") + '[defaults]\nskips = ["skips"]\n')
    actions.commit_caller(lab)
    tests = passing("one", "mended"), "def test_broken(): assert False"
    run = night(1, *tests, event="schedule")
    assert run.run("plan", "test") == {"plan": "success", "test": "success"}, run.log
    (trial,) = github.glob("1/gfxgate-trial-*")
    for day in (1, 2):  # Two earlier trials with the same results.
        record_file = shutil.copytree(trial, f"{trial}{day}") + "/run.json"
        earlier = json.loads(Path(record_file).read_text())
        started = datetime.fromisoformat(earlier["started"]) - timedelta(weeks=day)
        Path(record_file).write_text(json.dumps(earlier | {"started": started.isoformat()}))
    assert run.run("gate") == ALL_GREEN, run.log
    patch = lab.lines("github/1/gfxgate-rules-patch/rules.patch")
    assert [line for line in patch if re.match(r"[-+]\w", line)] == [
        '-tests = ["test_mended", "test_broken"]',
        '+tests = ["test_broken"]',
    ]


def test_the_watchdog_cancels_only_a_run_that_has_long_done_nothing_but_wait(lab, github):
    def job(status, minutes_ago):
        time = (datetime.now(timezone.utc) - timedelta(minutes=minutes_ago)).strftime("%FT%TZ")
        ended = time if status == "completed" else None
        return {"status": status, "created_at": time, "completed_at": ended, "labels": [status]}

    runs = {
        1: [job("completed", 100), job("queued", 300)],
        2: [job("completed", 80), job("queued", 300)],
        3: [job("in_progress", 300), job("queued", 300)],
        4: [job("queued", 80)],
        5: [],
    }
    listed = [{"id": number, "status": "queued"} for number in runs]
    listed.append({"id": 6, "status": "completed"})
    lab.write("github/workflows/nightly.yml/runs", json.dumps({"workflow_runs": listed}))
    for number, jobs in runs.items():
        lab.write(f"github/runs/{number}/jobs", json.dumps([{"jobs": [one]} for one in jobs]))
    watch = actions.WorkflowRun(WATCHDOG, lab, ROOT, 9)
    assert watch.run() == {"watch": "success"}, watch.log
    assert re.findall(r"run cancel (\d+)", lab.read("github/calls")) == ["1"]
    assert "after 90 minutes with no runner for queued." in watch.log


def test_a_cancelled_container_job_still_uploads_its_reports(lab, github, night):
    run = night(1, "def test_ok(): pass\ndef test_long(): tell('began'); time.sleep(600)")

    def in_the_test(step, process):
        if step.get("name") == "Test":
            threading.Thread(target=process.wait, daemon=True).start()
            wait_until(lambda: lab.lines("began") or process.returncode is not None, 200)
            return True
        return False

    run.cancel_when = in_the_test
    assert run.run("plan", "test")["test"] == "cancelled"
    (stored,) = github.glob("1/gfxgate-run-*/run.json")
    uploaded = json.loads(stored.read_text())
    assert (uploaded["stop"]["kind"], uploaded["counts"]["passed"]) == ("interrupted", 1)
    assert stored.with_name("report.html").exists()


def test_every_shipped_gpu_runner_gets_its_isolation_settings(tmp_path, monkeypatch):
    def options(runner, **variables):
        contexts = {"inputs": {}, "vars": variables, "matrix": {"runner": runner}}
        return actions.expand(WORKFLOW["jobs"]["test"]["container"]["options"], contexts)

    monkeypatch.chdir(tmp_path)
    families = [one for one in catalog.load().families.values() if one.kind == "rocm"]
    labels = {t.get("linux") for one in families for t in (one.runners, one.multi_gpu_runners)}
    for label in labels - {None}:
        assert "--env-file /etc/podinfo/gha-gpu-isolation-settings" in options(label)
    assert "--env-file" not in options("our-own")
    assert "--env-file /ours" in options("our-own", GFXGATE_GPU_ISOLATION="--env-file /ours")


def test_only_a_sound_history_of_this_branch_is_fetched(lab, github):
    def fetch(code, *phrases):
        env = {"GITHUB_REPOSITORY": "owner/name", "GITHUB_REF_NAME": "main"}
        lab.gfxgate("history", "fetch", "--history", "fetched", env=env).exits(code, *phrases)
        return (lab.path / "fetched").exists()

    for number, run in ((1, {"head_branch": "other"}), (2, {"head_repository_id": 99})):
        lab.write(f"github/{number}/gfxgate-history/history.sqlite", "not ours")
        lab.write(f"github/{number}/run.json", json.dumps(run))
    assert not fetch(0, "first night")
    damaged = lab.write("github/3/gfxgate-history/history.sqlite", "damaged")
    assert not fetch(2, "damaged")
    damaged.unlink()
    assert not fetch(3, "expired")


def test_the_slurm_script_submits_arrays_and_then_the_gate(lab, install, monkeypatch, capsys):
    install(sbatch='echo "$@" >> "$DESK/submitted"; echo "$(wc -l < "$DESK/submitted");site"')
    monkeypatch.chdir(lab.path)
    filters = ["--torch", "2.10", "--family", "gfx94X", "cpu", "--suite", "distributed"]
    assert cli.main(["matrix", *filters, "--format", "slurm"]) == 0
    lab.write("night.sh", capsys.readouterr().out)
    env = lab.env | {"GFXGATE_NIGHT": "a night", "GFXGATE_SBATCH_gfx94X": "-p mi300"}
    subprocess.run(["bash", "night.sh", "--time=60"], env=env, check=True)
    on_cpu, on_gpu, gate = lab.lines("submitted")
    assert "--array=0-2 --signal" in on_cpu
    assert "--array=3-5 --gres=gpu:2" in on_gpu
    assert "--time=60 -p mi300" in on_gpu
    assert "--dependency=afterany:1:2" in gate
    if shellcheck := shutil.which("shellcheck"):
        subprocess.run([shellcheck, "night.sh", "a night/shard.sh", "a night/gate.sh"], check=True)

    record(lab.path / "a night/runs/only", [result("test_x")])
    done = subprocess.run(["bash", "a night/gate.sh", "a night"], env=env, check=False)
    assert done.returncode == 4
    assert "no run was found" in lab.read("a night/report/summary.md")
