"""Reads one page of a package index, from a server or from a folder.

requests and pypi_simple are imported where they are used, because importing them takes longer
than all the rest of a start with an existing venv.
"""

from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from gfxgate import network, waits
from gfxgate.errors import Unreachable
from gfxgate.text import redact

if TYPE_CHECKING:
    from pypi_simple import ProjectPage

TIMEOUT = 30
Listing = dict[str, str]
"""The SHA-256 of each file by its name. It is empty where the index gives none."""


def read(index: str, page: str) -> Listing | None:
    """The files on a page, or None if the index says that there is no such page."""
    from pypi_simple import UnsupportedContentTypeError

    name = redact(index)
    try:
        parts = urlsplit(index)
        parts = parts._replace(path=f"{parts.path.rstrip('/')}/{page}")
        if parts.scheme == "file":
            return _read_folder(parts.path)
        return network.retrying(lambda: waits.in_thread(lambda: _get(parts.geturl(), name)), name)
    except (OSError, ValueError, UnsupportedContentTypeError) as error:
        raise Unreachable(
            f"{name} does not read as a package index ({type(error).__name__}). Check its address."
        ) from None


def _read_folder(url_path: str) -> Listing | None:
    from urllib.request import url2pathname

    from pypi_simple import ProjectPage

    folder = Path(url2pathname(url_path))
    if (folder / "index.html").is_file():
        return _listing(ProjectPage.from_html("", (folder / "index.html").read_bytes()))
    return {file.name: "" for file in folder.iterdir()} if folder.is_dir() else None


def _get(url: str, index: str) -> Listing | None:
    import requests
    from pypi_simple import ACCEPT_ANY, ProjectPage, PyPISimple

    cut_short = requests.exceptions.ChunkedEncodingError
    try:
        with PyPISimple() as client:
            response = client.s.get(url, headers={"Accept": ACCEPT_ANY}, timeout=TIMEOUT)
    except (requests.ConnectionError, requests.Timeout, cut_short) as error:
        fault = network.fault_in(str(error))
        cause = fault.cause if fault else type(error).__name__
        unreachable = Unreachable(
            f"cannot reach the index {index} ({cause}). Check the network and proxy, or choose "
            "another with --index."
        )
        raise network.TryAgain(fault, unreachable) if fault else unreachable from None
    if response.status_code in (403, 404):  # repo.amd.com answers 403 for a missing path.
        return None
    if response.ok:
        return _listing(ProjectPage.from_response(response, ""))
    unreachable = Unreachable(
        f"the index {index} answered {response.status_code} {response.reason}. "
        "Check its address and credentials, or choose another with --index."
    )
    fault = network.fault_of_status(response.status_code, response.headers.get("Retry-After", ""))
    raise network.TryAgain(fault, unreachable) if fault else unreachable


def _listing(page: "ProjectPage") -> Listing:
    offered = (file for file in page.packages if not file.is_yanked)
    return {file.filename.strip(): file.digests.get("sha256", "").lower() for file in offered}
