"""A test file runs as PyTorch's CI runs it: as a script, until it calls pytest."""

import subprocess
import tempfile

import pytest

from gfxgate.install.venv import interpreter_in
from gfxgate.records import Task
from gfxgate.runner import command
from gfxgate.tree import TestTree
from lab import linux_only, passing

UTILS = "from torch.testing._internal.common_utils import TestCase, run_tests\n"
MAIN = "if __name__ == '__main__':\n    run_tests()\n"


def test_the_file_is_the_script_for_torch_for_pickle_and_for_spawned_children(lab):
    lab.write("pytorch/test/conftest.py", "import os\nos.environ.setdefault('FIRST', 'conftest')")
    source = """
        import inspect, multiprocessing, pickle
        from torch.testing._internal import common_utils
        os.environ.setdefault("FIRST", "file")
        if __name__ == "__main__":
            tell("executed")
        class Point: pass
        def child(queue): queue.put(Point())
        def test_pickle(): assert b"__main__" in pickle.dumps(Point())
        def test_torch_finds_the_file(): assert common_utils.MAIN_FILE == __file__
        def test_run_tests_is_called(): assert common_utils.in_run_tests
        def test_the_file_comes_before_conftest(): assert os.environ["FIRST"] == "file"
        def test_bytes_are_strict(): assert sys.flags.bytes_warning == 2
        def test_spawn():
            spawn = multiprocessing.get_context("spawn")
            queue = spawn.Queue()
            spawn.Process(target=child, args=[queue]).start()
            assert type(queue.get(timeout=100)) is Point
        def test_no_frame_slows_inspect():
            assert all(inspect.getmodule(found.frame) for found in inspect.stack())
        def test_the_runners_are_real_again():
            assert unittest.main is unittest.TestProgram and pytest.main.__module__ == "_pytest.config"
    """
    lab.tests(UTILS, source, MAIN)
    ran = lab.run("--retries", "0").exits(0, "8 passed")
    assert ran.results["test_pickle"]["id"] == "test_a.py::test_pickle"
    assert len(lab.lines("executed")) == 1


def test_each_way_that_a_script_ends(lab):
    lab.write(
        "pytorch/test/distributed_skips.py",
        """
        import sys, types
        skips = sys.modules["torch.testing._internal.common_distributed"] = types.ModuleType("m")
        skips.TEST_SKIPS = {"no_cuda": types.SimpleNamespace(exit_code=71, message="no CUDA")}
        """,
    )
    endings = {
        "pytest_main": ("sys.exit(pytest.main([__file__, '-k', 'nothing']))", "passed"),
        "caught_exit": ("try: unittest.main()\n    except SystemExit: pass", "passed"),
        "no_runner": ("print('a demonstration')", "passed"),
        "skip_code": ("import distributed_skips; sys.exit(71)", "skipped"),
        "other_code": ("sys.exit(71)", "failed"),
        "raises": ("raise AssertionError('in the main block')", "failed"),
    }
    for name, (block, _) in endings.items():
        lab.tests(passing(name), f"if __name__ == '__main__':\n    {block}", name=f"test_{name}.py")
    ran = lab.run("--retries", "0")
    found = {name.removesuffix(".py"): outcome for name, outcome in ran.outcomes.items()}
    assert found == {f"test_{name}": outcome for name, (_, outcome) in endings.items()}
    assert ran.results["test_raises.py"]["attempts"][0]["detail"].count('File "') <= 1
    assert ran.results["test_skip_code.py"]["message"] == "no CUDA"


def test_a_folder_suite_is_collected_as_plain_pytest_would(lab):
    lab.write("gfxgate.toml", '[suites.own]\nfolder = "own"\nfiles = ["pkg/test_a.py"]')
    lab.write("own/pyproject.toml", '[tool.pytest.ini_options]\npython_functions = "check_*"')
    lab.write("own/pkg/__init__.py", "VALUE = 1")
    lab.write("site/extra.py", "import pytest\n@pytest.fixture\ndef from_plugin(): pass")
    lab.write("site/extra-1.dist-info/METADATA", "Name: extra\nVersion: 1")
    lab.write("site/extra-1.dist-info/entry_points.txt", "[pytest11]\nextra = extra")
    source = """
        from . import VALUE
        def check_it(from_plugin): assert str(b"") and VALUE
        if __name__ == "__main__": raise OSError("not for pytest")
    """
    lab.write("own/pkg/test_a.py", source)
    ran = lab.run("--suite", "own", "--env", f"PYTHONPATH={lab.path / 'site'}")
    assert ran.exits(0).outcomes == {"check_it": "passed"}


@linux_only
def test_our_folders_fail_no_test(lab):
    lab.write("pytorch/test/data/input.txt", "42")
    source = """
        from multiprocessing.connection import Listener
        def test_relative_path(): assert Path("data/input.txt").read_text() == "42"
        def test_script(): assert __name__ == "__main__"
        def test_socket(): Listener(family="AF_UNIX").close()
        @pytest.mark.parametrize("n", [1])
        def test_parameters(n, request): assert request.config.rootpath.name == "tree [1] $HOME"
    """
    lab.tests(UTILS, source, MAIN)
    lab.tree.symlink_to(lab.tree.rename(lab.path / "tree [1] $HOME"))
    # The longest folder in which the socket works under plain pytest.
    with tempfile.TemporaryDirectory(dir="/tmp", prefix="x" * 62) as temporary:
        lab.run("--retries", "0", env={"TMPDIR": temporary}).exits(0, "4 passed")
    assert (lab.tree / "test/data/input.txt").exists()


def test_ids_and_random_inputs_do_not_depend_on_the_process_or_on_earlier_tests(lab):
    source = """
        import random
        @pytest.mark.parametrize("n", [0.5, f"{random.getrandbits(40)}{''.join(set('abcdefgh'))}"])
        def test_drawn_at_import(n): random.random()
        def test_function(): tell("function", random.random())
        class TestA(unittest.TestCase):
            @classmethod
            def setUpClass(cls): random.seed(5)
            def test_first(self): random.random()
            def test_second(self): assert random.random() == random.Random(5).random()
    """
    lab.tests(source)
    together = lab.run("--retries", "0").exits(0).outcomes
    fewer = lab.run("--retries", "0", "-k", "not first and not 0.5").exits(0).outcomes
    assert len(fewer) == 3
    assert fewer.keys() < together.keys()
    first, second = lab.lines("function")
    assert first == second


def test_torch_is_not_imported_ahead_of_a_helper_that_may_set_its_variables(lab):
    lab.write("pytorch/test/settings.py", "")
    lab.write("pytorch/test/test_a.py", "import json\nimport torch\nimport settings\n")
    lab.write("pytorch/test/test_b.py", "import settings\nimport torch\n")
    tree = TestTree.checkout(lab.tree)
    assert [command.may_preload(tree, Task(f"test_{n}.py")) for n in "ab"] == [True, False]


@pytest.fixture
def foreground(lab):
    source = """
        class TestA(TestCase):
            def test_stops(self):
                answer = 6 * 7
                breakpoint()
                assert __name__ == "__main__"
            def test_stops_not(self): assert False, "as planned"
    """
    lab.tests(UTILS, source, MAIN)
    tree, python = TestTree.checkout(lab.tree), interpreter_in(lab.venv)
    folder = command.working_directory(tree, lab.path / "scratch")

    def run(name, *extra, typed=""):
        words = command.foreground_command(python, tree, f"test_a.py::{name}", folder.parent, extra)
        return subprocess.run(
            words, cwd=folder, env=lab.env, input=typed, capture_output=True, text=True, check=False
        )

    return run


def test_one_test_runs_in_the_foreground_with_a_debugger(foreground):
    stopped = foreground("TestA::test_stops", typed="p answer + 1000\nc\n")
    assert (stopped.returncode, "1042" in stopped.stdout) == (0, True), stopped.stdout
    failed = foreground("TestA::test_stops_not", "--pdb", typed="p 1000 + 43\nc\n")
    assert (failed.returncode, "1043" in failed.stdout) == (1, True), failed.stdout
    absent = foreground("TestA::test_absent")
    assert (absent.returncode, "there is no test" in absent.stderr) == (4, True), absent.stderr


def test_the_plain_command_is_pytorchs_own_for_a_script_and_pytests_for_the_rest(lab):
    lab.tests(UTILS, passing("one"), MAIN)
    lab.tests(passing("one"), name="test_b.py")
    tree = TestTree.checkout(lab.tree)
    assert [
        " ".join(command.plain_command("python", tree, f"test_{n}.py::test_one")) for n in "ab"
    ] == [
        "python -bb test_a.py --use-pytest --pytest-single-test test_a.py::test_one",
        "python -m pytest test_b.py::test_one",
    ]
