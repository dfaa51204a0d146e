import inspect
import sys
import unittest

import __main__

USE_PYTEST = "--use-pytest" in sys.argv
MAIN_FILE = getattr(__main__, "__file__", None)
in_run_tests = False


class TestCase(unittest.TestCase):
    _default_dtype_check_enabled = False


def run_tests():
    """Like torch's: it sets the run up, and passes the script to pytest if it was asked to."""
    global in_run_tests  # noqa: PLW0603
    in_run_tests = True
    if not USE_PYTEST:
        unittest.main()
    import pytest

    sys.exit(pytest.main(args=[sys.argv[0], "--use-main-module"]))


def extract_test_fn():
    """Not the helper that gfxgate knows: this one needs more than the frames."""
    return inspect.stack()[1].function
