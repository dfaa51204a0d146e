"""The Python names of each release keep working."""

import importlib
import inspect
import re
import sys

import pytest

from gfxgate import compat
from lab import ROOT


def problems_of(line):
    module, path, parameters = re.fullmatch(r"(\S+) ([\w.]+)(?:\((.*)\))?", line).groups()
    owner, found = None, importlib.import_module(module)
    for name in path.split("."):
        if not hasattr(found, name) and name not in inspect.get_annotations(found):
            return "is gone"
        owner, found = found, getattr(found, name, None)
    if parameters is None:
        return ""
    signature = inspect.signature(found)
    self = [None] if inspect.isclass(owner) and inspect.isfunction(found) else []
    positional, _, keywords = (re.findall(r"\w+=?", part) for part in parameters.partition("*"))
    names = [name.rstrip("=") for name in positional]
    if list(signature.parameters)[len(self) :][: len(names)] != names:
        return f"has become {signature}"
    try:
        signature.bind(*self, *names, **{name.rstrip("="): 0 for name in keywords})
        signature.bind(*self, **{name: 0 for name in positional + keywords if "=" not in name})
    except TypeError as error:
        return str(error)
    return ""


@pytest.mark.parametrize("listing", sorted((ROOT / "tests" / "data").glob("api-*.txt")))
def test_released_names_and_signatures_keep_working(listing):
    lines = [line for line in listing.read_text().splitlines() if not line.startswith("#")]
    assert {line: problem for line in lines if (problem := problems_of(line))} == {}


@pytest.mark.parametrize(("old", "new"), compat.MOVED.items())
def test_an_old_path_is_the_new_module_and_warns(old, new):
    sys.modules.pop(old, None)
    with pytest.warns(DeprecationWarning, match=f"{old} has moved to {new}"):
        assert importlib.import_module(old) is importlib.import_module(new)
