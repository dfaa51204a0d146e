"""What runs inside the torch venv. `nox -s tests` also runs this against pytest 7.3.2."""

import ast
import subprocess
import sys

from gfxgate.install.venv import interpreter_in
from lab import ROOT, passing

INSIDE = ROOT / "helpers" / "gfxgate" / "inside"
UTILS = "from torch.testing._internal.common_utils import TestCase, run_tests\n"


def test_it_imports_only_the_standard_library_pytest_and_what_comes_with_torch():
    allowed = {
        *sys.stdlib_module_names,
        "pytest",
        "torch",
        "triton",
        *(path.stem for path in INSIDE.glob("gfxgate_*")),
    }
    for path in INSIDE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"), feature_version=(3, 10))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                name = getattr(node, "module", None) or node.names[0].name
                assert name.partition(".")[0] in allowed, path


def test_classes_are_set_up_once_and_every_phase_counts(lab):
    lab.tests("""
        class TestA(unittest.TestCase):
            @classmethod
            def setUpClass(cls): tell("log", "up")
            @classmethod
            def tearDownClass(cls): tell("log", "down")
            def test_1(self): tell("log", "1")
            def test_2(self): tell("log", "2")
            def test_3(self): tell("log", "3")
        @pytest.fixture
        def bad_teardown():
            yield
            raise OSError("in teardown")
        @pytest.fixture
        def bad_setup(): raise OSError("in setup")
        def test_teardown(bad_teardown): pass
        def test_setup(bad_setup): pass
        def test_capsys(capsys, tmp_path, caplog):
            print("heard")
            assert capsys.readouterr().out == "heard\\n"
        def test_exit(): sys.exit(0)
    """)
    ran = lab.run("--retries", "0")
    assert lab.lines("log") == ["up", "1", "2", "3", "down"]
    assert list(ran.outcomes.values())[3:] == ["failed", "failed", "passed", "failed"]
    assert ran.results["test_teardown"]["message"] == "OSError: in teardown"


def test_subtests_give_their_test_one_outcome(lab, real_pytest):
    lab.tests("""
        class TestA(unittest.TestCase):
            def test_one_fails(self):
                for n in range(3):
                    with self.subTest(n=n): self.assertNotEqual(n, 1)
            def test_one_skips(self):
                for n in range(3):
                    with self.subTest(n=n):
                        if n == 1: self.skipTest("this sample only")
    """)
    outcomes = lab.run("--retries", "0").outcomes
    # The pytest-subtests that PyTorch pins marks the whole test as skipped, and we follow it.
    partly = "skipped" if list(real_pytest.glob("pytest_subtests*")) else "passed"
    assert outcomes == {"TestA::test_one_fails": "failed", "TestA::test_one_skips": partly}


def test_an_id_with_an_address_in_it_survives_a_restart(lab):
    lab.tests("""
        def test_dies(): os.abort()
        TestA = type("TestA", (unittest.TestCase,), {f"test_{o!r}": lambda self: None for o in [object(), object()]})
    """)
    assert lab.run("--retries", "0").outcomes == {
        "test_dies": "crashed",
        "TestA::test_<object object at 0x>": "passed",
        "TestA::test_<object object at 0x>#2": "passed",
    }


def test_the_main_block_switches_its_checks_on(lab):
    lab.write("pytorch/test/pkg/__init__.py", "")
    lab.write("pytorch/test/pkg/neighbour.py", "")
    lab.write("pytorch/test/tools/stats/import_test_stats.py", "def get_disabled_tests(_): 1 / 0")
    source = """
import neighbour
from tools.stats.import_test_stats import get_disabled_tests
def test_as_a_script():
    assert TestCase._default_dtype_check_enabled
    assert __name__ == "__main__"
if __name__ == "__main__":
    get_disabled_tests(".")
    TestCase._default_dtype_check_enabled = True
    run_tests()
    raise OSError("never reached")
"""
    lab.tests(UTILS, source, name="pkg/test_a.py")
    assert lab.run("--include", "pkg/test_a").exits(0).outcomes == {"test_as_a_script": "passed"}


def test_the_main_block_decides_whether_tests_run(lab):
    dynamos = ":\n    from torch._dynamo.test_case import run_tests\n    run_tests"
    running = {
        "true": ":\n    if True: run_tests()",
        "needs_json": f"{dynamos}(needs='json')",
        "no_script": ":\n    raise RuntimeError('This test file is not meant to be run directly')",
        "unittest_main": ":\n    unittest.main()",
    }
    skipped = {
        "false": ":\n    if False: run_tests()",
        "never": " and False:\n    run_tests()",
        "exits": ":\n    sys.exit(0)\n    run_tests()",
        "needs_absent": f"{dynamos}(needs='absent')",
    }
    for name, block in (running | skipped).items():
        source = f"{UTILS}{passing(name)}if __name__ == '__main__'{block}\n"
        lab.tests(source, name=f"test_{name}.py")
    passed = {f"test_{name}": "passed" for name in running}
    assert lab.run().outcomes == passed | {f"test_{name}.py": "skipped" for name in skipped}


def test_speedups_are_recorded_stand_down_and_can_be_switched_off(lab):
    lab.tests("""
        import gc
        from torch.testing._internal import common_utils
        def test_one():
            assert common_utils.extract_test_fn() == "test_one"
            assert gc.isenabled() and gc.get_threshold()[0] < 10_000
            tell("frozen", gc.get_freeze_count() > 10_000)
    """)
    assert lab.run().exits(0).record["speedups"] == ["frozen-collector"]
    assert lab.run("--no-speedups").exits(0).record["speedups"] == []
    assert lab.lines("frozen") == ["True", "False"]


def test_deselect_txt_works_under_plain_pytest(lab):
    lab.tests("def test_add(): assert False\n", passing("add_out"))
    lab.tests("os.abort()", name="test_b.py")
    ran = lab.run(*lab.rules({"tests": "test_add"}, {"file": "test_b.py", "tests": "*"})).exits(0)
    saved = lab.write(
        "saved.txt", ran.read("deselect.txt").replace("\n", " \r\n").encode("utf-8-sig")
    )
    python = interpreter_in(lab.venv)
    plain = subprocess.run(
        [python, "-m", "pytest", "-p", "gfxgate_deselect", f"--deselect-file={saved}", "test"],
        cwd=lab.tree,
        env=lab.env | {"PYTHONPATH": lab.gfxgate("plugin-path").out.strip()},
        capture_output=True,
        text=True,
        check=False,
    )
    assert "1 passed, 1 deselected" in plain.stdout


def test_a_skipped_subtest_hides_no_failure(lab):
    lab.tests("""
        class TestA(unittest.TestCase):
            def skip_twice(self):
                for n in range(2):
                    with self.subTest(n=n): self.skipTest("this sample only")
            def test_subtest_fails(self):
                self.skip_twice()
                with self.subTest(): self.fail("in a subtest")
            def test_body_fails(self):
                self.skip_twice()
                self.fail("in the body")
            def test_cleanup_fails(self):
                self.addCleanup(self.fail, "in a cleanup")
                self.skip_twice()
    """)
    results = lab.run("--retries", "0").results.values()
    assert sorted((result["outcome"], result["message"]) for result in results) == [
        ("failed", f"AssertionError: in {place}")
        for place in ("a cleanup", "a subtest", "the body")
    ]


def test_the_stack_walk_is_lightened_for_any_helper_that_needs_only_frames(lab):
    lab.tests("""
        from torch.testing._internal import common_utils
        exec('''if True:
            def extract_test_fn():
                for found in inspect.stack():
                    if isinstance(case := found.frame.f_locals.get("self"), unittest.TestCase):
                        return getattr(type(case), case.id().rpartition(".")[2])
        ''', vars(common_utils))
        class TestA(unittest.TestCase):
            def test_one(self): assert common_utils.extract_test_fn() is TestA.test_one
    """)
    assert "light-stack-walk" in lab.run().exits(0).record["speedups"]
