import compileall
import importlib.metadata
import os
import re
import shutil
import socket
import sysconfig
import venv
from pathlib import Path

import pytest
from packaging.requirements import Requirement

pytest.register_assert_rewrite("lab")

from gfxgate.paths import INSIDE  # noqa: E402
from lab import Lab, passing  # noqa: E402
from standins.indexes import Server  # noqa: E402
from standins.wheels import TORCH  # noqa: E402

collect_ignore = ["standins", "data"]
# Two thirds of the code that comes with pytest highlights other languages, and is slow to compile.
_UNUSED = re.compile(r"pygments/lexers/(?!__init__|_mapping|python|diff)")


def _copy_distribution(name, folder):
    distribution = importlib.metadata.distribution(name)
    for file in distribution.files:
        if file.parts[0] != ".." and not _UNUSED.match(file.as_posix()) and file.locate().is_file():
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(file.locate(), folder / file)
    for need in map(Requirement, distribution.requires or []):
        if not need.marker or need.marker.evaluate({"extra": ""}):
            _copy_distribution(need.name, folder)


@pytest.fixture(scope="session")
def real_pytest(tmp_path_factory):
    """The real pytest that workers run: ours, or the one in $WORKER_PYTEST."""
    if given := os.environ.get("WORKER_PYTEST"):
        return Path(given).absolute()
    folder = tmp_path_factory.mktemp("pytest")
    _copy_distribution("pytest", folder)
    return folder


@pytest.fixture(scope="session")
def standin_venv(tmp_path_factory, real_pytest):
    folder = tmp_path_factory.mktemp("venv")
    venv.create(folder, symlinks=os.name != "nt")
    site = Path(sysconfig.get_path("purelib", vars={"base": str(folder)}))
    (site / "real-pytest.pth").write_text(str(real_pytest))
    shutil.copytree(TORCH, site / "torch")
    for code in (real_pytest, site, INSIDE):  # Most workers may not write bytecode.
        compileall.compile_dir(code, quiet=2)
    return folder


@pytest.fixture(scope="session")
def dead_end():
    """An address of ours at which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def lab(tmp_path, standin_venv, dead_end):
    return Lab(tmp_path, standin_venv, dead_end)


@pytest.fixture
def server(lab, real_pytest):
    """Indexes and a repository, which gfxgate.toml puts in the place of the real ones."""
    server = Server(lab.path / "served")
    server.stock_usual(real_pytest)
    lab.env["UV_DEFAULT_INDEX"] = f"{server.url}/usual/"
    repositories = f'repositories = ["{lab.tree.as_uri()}"]'
    lab.write(
        "gfxgate.toml",
        f"""
        [indexes]
        v2.url = "{server.url}/v2/{{folder}}/"
        v2-staging.url = "{server.url}/v2-staging/{{folder}}/"
        multi-arch.url = "{server.url}/multi/"
        next.url = "{server.url}/next/"
        [releases]
        {repositories}
        [channels.nightly]
        {repositories}
        [suites.core]
        files = ["test_a.py"]
        """,
    )
    lab.tests(passing("one"))
    lab.write("pytorch/.ci/docker/requirements-ci.txt", "numpy==1.0  # pinned\nscipy==1.0\n")
    yield server
    server.close()
