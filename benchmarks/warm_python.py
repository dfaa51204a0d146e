"""A stand-in for a venv's Python that has already imported torch, which takes seconds each time.

`serving` gives a command for `--venv`. Each start of it is a new process, forked from a server,
with the caller's arguments, variables, folder and streams. It works only on Linux.
"""

import gc
import importlib
import json
import os
import runpy
import select
import signal
import socket
import socketserver
import subprocess
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PLANTED = Path(__file__).parent / "planted"
_CLIENT = """\
#!{python} -IS
import json, os, socket, sys
link = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
link.connect({address!r})
order = json.dumps([sys.argv[1:], dict(os.environ), os.getcwd()])
socket.send_fds(link, [order.encode()], [0, 1, 2])
if (status := int(link.recv(16))) < 0:
    os.kill(os.getpid(), -status)
sys.exit(status)
"""


@contextmanager
def serving(python: Path, folder: Path, *modules: str) -> Iterator[Path]:
    """The command, which is made in `folder`. The server imports `modules` as well as torch."""
    address, command = folder / "socket", folder / "bin" / "python"
    command.parent.mkdir()
    command.write_text(_CLIENT.format(python=python.resolve(), address=str(address)))
    command.chmod(0o755)
    words = [str(python), __file__, str(address), *modules]
    with subprocess.Popen(words, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            if not server.stdout.readline():
                raise RuntimeError(f"{python} did not import torch")
            yield command
        finally:
            server.kill()


class _Handler(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        """Run the command, and kill it if the client goes first."""
        order, streams, _, _ = socket.recv_fds(self.request, 1 << 17, 3)
        if not (child := os.fork()):
            for number, stream in enumerate(streams):
                os.dup2(stream, number)
            os._exit(_run(*json.loads(order)))
        select.select([os.pidfd_open(child), self.request], [], [])
        os.kill(child, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        self.request.send(str(status).encode())


class _Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    socket_type = socket.SOCK_SEQPACKET

    def handle_error(self, request: object, client_address: object) -> None:
        """A client that was killed cannot be told its status."""


def _run(words: list[str], environ: dict[str, str], folder: str) -> int:
    """Do what Python does with `[-OPTION...] FILE [ARG...]`, and return its exit status."""
    os.environ.clear()
    os.environ.update(environ)
    os.chdir(folder)
    sys.stdout, sys.stderr = (os.fdopen(number, "w", 1, closefd=False) for number in (1, 2))
    sys.argv = words[next(n for n, word in enumerate(words) if not word.startswith("-")) :]
    sys.path[0] = os.path.dirname(os.path.abspath(sys.argv[0]))
    status: object = 0
    try:
        if names := environ.get("GFXGATE_PLANT"):
            importlib.import_module("gfxgate_faults").plant_for_good(names.split(","))
        runpy.run_path(sys.argv[0], run_name="__main__")
    except SystemExit as end:
        status = end.code or 0
    except BaseException:
        status = traceback.format_exc()
    if not isinstance(status, int):
        print(status, file=sys.stderr)
    sys.stdout.flush()
    sys.stderr.flush()
    return status if isinstance(status, int) else 1


if __name__ == "__main__":
    sys.path.append(str(PLANTED))
    for name in ("torch", "gfxgate_faults", *sys.argv[2:]):
        importlib.import_module(name)
    gc.freeze()
    with _Server(sys.argv[1], _Handler) as listening:
        print("ready", flush=True)
        listening.serve_forever()
