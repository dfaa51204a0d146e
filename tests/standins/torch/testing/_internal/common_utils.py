import inspect
import unittest


class TestCase(unittest.TestCase):
    _default_dtype_check_enabled = False


def run_tests():
    raise AssertionError("gfxgate must never let PyTorch's own runner start")


def extract_test_fn():
    """Not the helper that gfxgate knows: this one needs more than the frames."""
    return inspect.stack()[1].function
