"""Package indexes on loopback, laid out as AMD's are, and git repositories beside them."""

import base64
import os
import re
import subprocess
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote

from packaging.utils import canonicalize_name

from standins.wheels import rocm_sdist, torch_wheel, wheel

PYTHON = f"cp{sys.version_info.major}{sys.version_info.minor}"
TAG = f"{PYTHON}-{PYTHON}-{'win_amd64' if sys.platform == 'win32' else 'linux_x86_64'}"
GFX110X = ("gfx1100", "gfx1101", "gfx1102", "gfx1103")


class Server(ThreadingHTTPServer):
    """Serves each folder below `root` as an index: flat files, and pages that link to ../FILE.

    Below /git/ it serves the repositories in the folder above `root`, with `git http-backend`.
    """

    daemon_threads = True
    request_queue_size = 128  # With the usual 5, some of uv's connections wait a second or more.

    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root = root
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.missing_status = 404
        self.down = False
        self.password = None
        self.faults = []
        self.abandoned = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def fail(self, part, *faults):
        """Give the next requests whose path contains `part` these faults, one each.

        A fault is a status, `drop` (no answer), `cut` (half the body), `hang` (until the client
        goes away, which sets `abandoned`), or None for a sound answer.
        """
        self.faults += [(part, fault) for fault in faults]

    def next_fault(self, path):
        for entry in self.faults:
            if entry[0] in path:
                self.faults.remove(entry)
                return entry[1]
        return None

    def handle_error(self, request, client_address):
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(request, client_address)

    def publish(self, index, version, *, targets=None, requires=(), tag=TAG, **settings):
        """A ROCm build: multi-arch if it has `targets`, and else for the family that `index` ends in."""
        folder = self.root / index
        rocm = re.search(r"rocm(.*)", version)[1]
        needs = [f"rocm[libraries]=={rocm}", "sympy", *requires]
        needs += [f"amd-torch-device-{t}=={version}; extra == 'device-{t}'" for t in targets or ()]
        extras = [f"device-{target}" for target in targets or ()]
        torch_wheel(folder, version, requires=needs, extras=extras, tag=tag, **settings)
        rocm_sdist(folder, rocm)
        libraries = "rocm-sdk-libraries" + (
            "" if targets is not None else f"-{folder.name.lower()}"
        )
        for name in ("rocm-sdk-core", "rocm-sdk-devel", libraries):
            wheel(folder, name, rocm)
        for target in targets or ():
            wheel(folder, f"amd-torch-device-{target}", version)
        wheel(folder, "sympy", "1.14.0")
        wheel(folder, "setuptools", "81.0.0")
        return folder

    def stock_usual(self, real_pytest):
        """A general index, with a higher torch and placeholders under ROCm's names."""
        folder = self.root / "usual"
        wheel(folder, "pytest", "8.0", content={"real-pytest.pth": str(real_pytest)})
        for name in "expecttest hypothesis ninja psutil sympy".split():
            wheel(folder, name, "1.0")
        for name in ("numpy", "scipy"):
            for version in ("1.0", "2.0"):
                wheel(folder, name, version)
        wheel(folder, "setuptools", "79.0")
        torch_wheel(folder, "2.10.9")
        for name in ("rocm", "rocm-sdk-core", "rocm-profiler"):
            wheel(folder, name, "99.0")


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        path = unquote(self.path)
        self.server.requests.append(path)
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = self.server.next_fault(f"{self.command} {path}")
        if fault == "hang":
            with suppress(ConnectionError):
                self.rfile.read()
            self.server.abandoned.set()
        if fault in ("drop", "hang"):
            return
        headers = {"Content-Type": "text/html"}
        if isinstance(fault, int):
            status, body = fault, b""
            headers |= {"Retry-After": "9"} if fault == 429 else {}
        elif path.startswith("/git/"):
            status, headers, body = self._git_backend(path.removeprefix("/git"), sent)
        else:
            status, body = self._answer(self.server.root / path.strip("/"))
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)

    do_HEAD = do_POST = do_GET

    def _git_backend(self, path, sent):
        path, _, query = path.partition("?")
        cgi = {
            "GIT_PROJECT_ROOT": str(self.server.root.parent),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        command = ["git", "http-backend"]
        done = subprocess.run(
            command, input=sent, env=os.environ | cgi, capture_output=True, check=False
        )
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return int(headers.pop("Status", "200")[:3]), headers, body

    def _answer(self, path):
        server = self.server
        if server.down:
            return 503, b""
        if server.password and "usual" not in self.path:
            given = self.headers.get("Authorization", "").removeprefix("Basic ")
            if not base64.b64decode(given).decode().endswith(f":{server.password}"):
                return 401, b""
        if path.is_file():
            return 200, path.read_bytes()
        names = [file.name for file in path.parent.glob("*-*.*") if file.is_file()]
        own = sorted(name for name in names if canonicalize_name(name.split("-")[0]) == path.name)
        links = "".join(f'<a href="../{quote(name)}">{name}</a><br/>\n' for name in own)
        return (
            (200, f"<html><body>{links}</body></html>".encode())
            if own
            else (server.missing_status, b"")
        )
