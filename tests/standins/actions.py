"""Enough of GitHub Actions to execute a workflow's steps, with folders for artifacts.

Run as a script, it is `gh`.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

REPOSITORY_ID = 7
WORKFLOWS = Path(__file__).parents[2] / ".github" / "workflows"


class Context(dict):
    """As in GitHub's expressions, what is missing is empty."""

    def __getattr__(self, name):
        value = self.get(name.replace("_", "-"), self.get(name, ""))
        return wrapped(value)

    def __missing__(self, key):
        return ""


def wrapped(value):
    if isinstance(value, list):
        return Context(enumerate(value))
    return Context(value) if isinstance(value, dict) else value


def evaluate(expression, contexts):
    def as_python(token):
        operators = {"&&": "and", "||": "or"}
        return token[0] if token[0][0] == "'" else operators.get(token[0], "_")

    code = re.sub(r"'[^']*'|&&|\|\||(?<=\w)-(?=\w)", as_python, " ".join(expression.split()))
    functions = {
        "fromJSON": lambda text: wrapped(json.loads(text)),
        "startsWith": str.startswith,
        "endsWith": str.endswith,
        "contains": str.__contains__,
        "hashFiles": lambda name: Path(contexts["github"]["workspace"], name).exists(),
        "always": lambda: True,
        "cancelled": lambda: contexts["job"]["status"] == "cancelled",
    }
    names = {name: Context(value) for name, value in contexts.items()}
    return eval(code, functions | names)


def expand(text, contexts):
    return re.sub(r"(?s)\$\{\{(.*?)\}\}", lambda found: str(evaluate(found[1], contexts)), text)


def holds(condition, contexts, succeeding):
    """Without a status function, a condition also needs all before it to have succeeded."""
    has_status = "always()" in condition or "cancelled()" in condition
    return (has_status or succeeding) and (not condition or bool(evaluate(condition, contexts)))


def workflow(name):
    import yaml  # As `gh`, this file should start quickly.

    return yaml.safe_load((WORKFLOWS / f"{name}.yml").read_text())


def commit_caller(lab):
    """Makes the repository that calls a workflow, from the folder `caller` and the lab's settings."""
    caller = lab.write("caller/gfxgate.toml", lab.read("gfxgate.toml")).parent
    for words in (["init", "-q", "-b", "main"], ["add", "."], ["commit", "-qm", "settings"]):
        lab.git(*words, tree=caller)


def outputs_in(text):
    """Those of $GITHUB_OUTPUT: `name=value`, or lines between `name<<END` and `END`."""
    found = re.findall(r"(?ms)^([\w-]+)(?:=([^\n]*)|<<(\S+)\n(.*?)\n\3)$", text)
    return {name: line or lines for name, line, _, lines in found}


class WorkflowRun:
    def __init__(self, workflow, lab, tool, number, inputs=None, variables=None, event="schedule"):
        self.workflow, self.lab, self.tool, self.number = workflow, lab, tool, number
        self.artifacts = lab.path / "github" / str(number)
        self.artifacts.mkdir(parents=True, exist_ok=True)
        self.needs, self.log, self.outcomes = {}, "", {}
        self.cancel_when = None
        github = {"token": "token", "repository": "owner/name", "event_name": event}
        github |= {"run_id": number, "run_attempt": 1, "event": {"workflow_run": {}}}
        self.contexts = {"github": github, "inputs": self._with_defaults(inputs or {})}
        self.contexts |= {"vars": variables or {}, "needs": self.needs, "secrets": {}}
        self.contexts["runner"] = {"os": "Linux"}

    def _with_defaults(self, inputs):
        declared = self.workflow[True]["workflow_call"]["inputs"]  # YAML reads `on` as true.
        required = {name for name, one in declared.items() if one.get("required")}
        assert required <= inputs.keys() <= declared.keys()
        return {name: one.get("default", "") for name, one in declared.items()} | inputs

    def run(self, *names):
        """Runs these jobs, or all, and returns each one's result."""
        for name in names or self.workflow["jobs"]:
            job = self.workflow["jobs"][name]
            needs = [job["needs"]] if isinstance(job.get("needs"), str) else job.get("needs", [])
            ready = all(self.needs[need]["result"] == "success" for need in needs)
            self.needs[name] = {"result": "skipped"}
            if holds(job.get("if", ""), self.contexts, ready):
                matrix = job.get("strategy", {}).get("matrix", "").strip("${}")
                entries = evaluate(matrix, self.contexts)["include"] if matrix else [{}]
                results = [self._job(job, entry) for entry in entries]
                self.needs[name] = min(results, key=lambda one: one["result"] == "success")
        return {name: job["result"] for name, job in self.needs.items()}

    def _job(self, job, matrix):
        workspace = Path(tempfile.mkdtemp(prefix="workspace-", dir=self.lab.path))
        workspace.with_suffix(".temp").mkdir()
        self.contexts["github"]["workspace"] = workspace
        state, steps, env = {"status": "success"}, {}, {}
        contexts = self.contexts | {"matrix": matrix, "steps": steps, "job": state, "env": env}
        for name, value in (self.workflow.get("env", {}) | job.get("env", {})).items():
            env[name] = expand(value, contexts)
        for step in job["steps"]:
            outcome, outputs = "skipped", {}
            if holds(step.get("if", ""), contexts, state["status"] == "success"):
                if "uses" in step:
                    outcome = self._use(step, workspace, contexts)
                else:
                    outcome, outputs = self._shell(step, workspace, contexts)
            steps[step.get("id")] = {"outcome": outcome, "outputs": outputs}
            self.outcomes[step.get("name")] = outcome
            if outcome in ("failure", "cancelled") and not step.get("continue-on-error"):
                state["status"] = outcome
        outputs = {name: expand(text, contexts) for name, text in job.get("outputs", {}).items()}
        excused = expand(job.get("continue-on-error", ""), contexts) == "True"
        return {"result": "success" if excused else state["status"], "outputs": outputs}

    def _use(self, step, workspace, contexts):
        action = step["uses"].partition("@")[0].removeprefix("actions/")
        inputs = {name: expand(str(text), contexts) for name, text in step.get("with", {}).items()}
        path = workspace / inputs.get("path", "")
        if action == "checkout" and "path" in inputs:
            path.mkdir()
            shutil.copy(self.tool / "noxfile.py", path)
            for folder in ("helpers", "skips"):
                (path / folder).symlink_to(self.tool / folder)
            (self.lab.path / "nox").mkdir(exist_ok=True)
            (path / ".nox").symlink_to(self.lab.path / "nox")  # Reusing the venv saves time.
        elif action == "checkout":
            self.lab.git("clone", "-q", ".", str(path), tree=self.lab.path / "caller")
        elif action == "upload-artifact" and path.exists():
            target = self.artifacts / inputs["name"]
            if target.exists() and inputs.get("overwrite") != "True":
                return "failure"
            shutil.rmtree(target, ignore_errors=True)
            target.mkdir()
            if path.is_dir():
                shutil.copytree(path, target, dirs_exist_ok=True)
            else:
                shutil.copy(path, target)
        elif action == "download-artifact" and "name" in inputs:
            shutil.copytree(self.artifacts / inputs["name"], path)
        elif action == "download-artifact":
            found = list(self.artifacts.glob(inputs["pattern"]))
            for artifact in found:  # A single match gets no folder of its own.
                shutil.copytree(artifact, path / artifact.name if found[1:] else path)
        elif action == "cache/save":
            shutil.copytree(path, self.lab.path / "cache" / inputs["key"])
        elif action == "cache/restore":
            for newest in sorted(self.lab.path.glob(f"cache/{inputs['restore-keys']}*/*"))[-1:]:
                shutil.copytree(newest, path)
        elif action == "upload-pages-artifact":
            shutil.copytree(path, self.artifacts / "github-pages")
        elif action == "deploy-pages":
            shutil.copytree(self.artifacts / "github-pages", self.lab.path / "deployed")
        else:
            assert action in ("setup-python", "upload-artifact"), action
        return "success"

    def _shell(self, step, workspace, contexts):
        temp = workspace.with_suffix(".temp")
        (temp / "output").write_text("")
        env = self.lab.env | contexts["env"]
        env |= {name: expand(value, contexts) for name, value in step.get("env", {}).items()}
        env |= {
            "RUNNER_TEMP": str(temp),
            "GITHUB_OUTPUT": str(temp / "output"),
            "GITHUB_ACTIONS": "true",
            "GITHUB_SERVER_URL": "https://github.invalid",
            "GITHUB_REPOSITORY": "owner/name",
            "GITHUB_REF_NAME": "main",
            "GITHUB_RUN_ID": str(self.number),
        }
        assert "${{" not in step["run"], "inputs reach a script only as variables"
        command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
        with (temp / "log").open("w") as log:
            process = subprocess.Popen(command, cwd=workspace, env=env, stdout=log, stderr=log)
        if self.cancel_when and self.cancel_when(step, process):
            return "cancelled", {}  # As in a container, the process gets no signal.
        code = process.wait(300)
        self.log += (temp / "log").read_text("utf-8")
        return "failure" if code else "success", outputs_in((temp / "output").read_text("utf-8"))


def gh(words):
    store = Path(os.environ["DESK"], "github")
    with (store / "calls").open("a") as calls:
        print(*words, file=calls)
    if (store / f"{words[0]}-is-down").exists():
        sys.exit("gh: HTTP 503")
    if words[0] == "api" and "artifacts" not in words[-1]:
        print((store / words[-1].partition("/actions/")[2].partition("?")[0]).read_text())
    elif words[0] == "api":
        name = re.search(r"name=([^&]+)", words[-1])[1]
        found = sorted(store.glob(f"*/{name}"), key=lambda path: path.stat().st_mtime_ns)
        artifacts = []
        for index, path in enumerate(found):
            run = {"id": int(path.parent.name), "head_branch": "main"}
            run |= {"repository_id": REPOSITORY_ID, "head_repository_id": REPOSITORY_ID}
            if (path.parent / "run.json").exists():
                run |= json.loads((path.parent / "run.json").read_text())
            created = f"2026-01-01T00:00:{index:02}Z"
            expired = not any(path.iterdir())
            artifacts.append({"created_at": created, "expired": expired, "workflow_run": run})
        print(json.dumps([{"artifacts": artifacts[::-1]}]))
    elif words[:2] == ["run", "download"]:
        flags = dict(zip(words[3::2], words[4::2], strict=True))
        shutil.copytree(store / words[2] / flags["--name"], flags["--dir"], dirs_exist_ok=True)
    else:
        assert " ".join(words[:2]) in ("auth setup-git", "pr list", "pr create", "run cancel")


if __name__ == "__main__":
    gh(sys.argv[1:])
