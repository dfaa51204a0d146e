import importlib.util


def run_tests(needs=None):
    from torch.testing._internal.common_utils import run_tests

    if not needs or importlib.util.find_spec(needs):
        run_tests()
