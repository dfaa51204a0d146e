import os
import time

import pytest


def test_ok():
    pass


def test_bad():
    assert not os.path.exists(os.environ["DESK"] + "/broken"), "wrong sum"


def test_skips():
    pytest.skip("needs two GPUs")


def test_waits():
    if os.path.exists(os.environ["DESK"] + "/wait"):
        open(os.environ["DESK"] + "/waiting", "w").close()
        time.sleep(600)


def test_last():
    pass
