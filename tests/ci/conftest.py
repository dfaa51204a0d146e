import json
import shlex
import socketserver
import sys
import tempfile
import threading

import pytest

import forked
from standins import actions

# `gfxgate` for shell scripts. The fork server runs the command, which saves most of a start.
CLIENT = """
import json, os, socket, sys
stream = (connection := socket.socket(socket.AF_UNIX)).makefile("rw")
connection.connect(sys.argv[1])
print(json.dumps([sys.argv[2:], dict(os.environ), os.getcwd()]), file=stream, flush=True)
out, err, code = json.load(stream)
sys.stdout.write(out), sys.stderr.write(err), sys.exit(code)
"""


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        command = forked.Command("gfxgate", *json.loads(self.rfile.readline()))
        self.wfile.write(json.dumps([*command.communicate(300), command.returncode]).encode())


@pytest.fixture(scope="session")
def gfxgate_command():
    with (
        tempfile.TemporaryDirectory() as folder,  # A socket's path must be short.
        socketserver.UnixStreamServer(f"{folder}/socket", Handler) as server,
    ):
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield shlex.join([sys.executable, "-S", "-c", CLIENT, server.server_address])
        server.shutdown()


@pytest.fixture
def install(lab):
    """Puts shell commands on the lab's PATH, by name."""
    lab.env["PATH"] = f"{lab.path / 'bin'}:{lab.env['PATH']}"

    def programs(**commands):
        for name, command in commands.items():
            lab.write(f"bin/{name}", f"#!/bin/sh\n{command}\n").chmod(0o755)

    return programs


@pytest.fixture
def github(lab, install, gfxgate_command):
    """The folder that stands for GitHub's storage. A runner's programs are on PATH."""
    python = f'exec "{sys.executable}"'
    install(
        python=f'{python} "$@"',
        gfxgate=f'exec {gfxgate_command} "$@"',
        nox=f'{python} -m nox "$@"',
        gh=f'{python} -S "{actions.__file__}" "$@"',
        pip='test -f "$2/noxfile.py"',
        date="echo Saturday",
    )
    lab.env |= {"GFXGATE_NETWORK_RETRIES": "0", "GFXGATE_HOME": str(lab.path / "home")}
    (lab.path / "github").mkdir()
    return lab.path / "github"
