"""Rules imported from PyTorch's disabled list hide exactly what torch's check_if_enable hides."""

import itertools
import json
import os
import subprocess
import unittest

import pytest
from torch.testing._internal import common_utils

SUFFIXES = ["", "_cpu", "_float16", "_int8", "_float8_e4m3fn", "_graphs", "_complex32", "_bool"]
NAMES = sorted({"test_x" + "".join(own) for own in itertools.product(SUFFIXES, repeat=3)})
CLASSES = ["TestA", "TestACPU", "TestB", "MyTestA"]
HIDDEN_BY_RULES = """
import json, sys
from pathlib import Path
from gfxgate.rules import disabled
from gfxgate.rules.match import Matcher
rules, _ = disabled.as_rules(Path(sys.argv[1]))
print(json.dumps([test for test, _ in Matcher(rules).match("f.py", json.load(sys.stdin))]))
"""


def is_hidden(owner, name):
    try:
        common_utils.check_if_enable(type(owner, (unittest.TestCase,), {name: id})(name))
    except unittest.SkipTest:
        return True
    return False


@pytest.mark.parametrize("listed", ["test_x", "test_x_cpu", "test_x_cpu_float16"])
def test_the_same_tests_are_hidden(listed, monkeypatch, tmp_path):
    disabled = {f"{listed} (__main__.TestA)": ["https://example.invalid/1", []]}
    monkeypatch.setattr(common_utils, "disabled_tests_dict", disabled)
    (path := tmp_path / "disabled.json").write_text(json.dumps(disabled))
    tests = {f"f.py::{owner}::{name}": (owner, name) for owner in CLASSES for name in NAMES}
    ours = subprocess.check_output(
        [os.environ["GFXGATE_PYTHON"], "-c", HIDDEN_BY_RULES, path],
        input=json.dumps([*tests]),
        text=True,
    )
    assert json.loads(ours) == [test for test, parts in tests.items() if is_hidden(*parts)] != []
