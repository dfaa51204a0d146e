"""What a worker reports when a test's plain outcome would mislead."""

import pytest

from lab import passing


def test_a_poison_pill_skips_no_test(lab):
    lab.tests("""
        class TestA(unittest.TestCase):
            poison_pill = False
            def setUp(self):
                if self.poison_pill: raise unittest.SkipTest("Previous test failed, skipping")
            def test_1(self):
                type(self).poison_pill = True
                assert False
            def test_2(self): pass
            def test_3(self): assert False
    """)
    ran = lab.run(
        "--retries",
        "0",
        *lab.rules({"tests": "test_1", "action": "xfail"}),
        "--known-failures",
        "run",
    )
    assert list(ran.exits(1).outcomes.values()) == ["xfailed", "passed", "failed"]


def test_a_teardown_above_the_test_fails_the_file(lab):
    source = """
        class TestA(unittest.TestCase):
            @classmethod
            def tearDownClass(cls): raise OSError("left a mess")
            def test_last(self): pass
    """
    lab.tests(source, passing("after"))
    lab.tests(
        "def teardown_module(): raise OSError('at the end')\n", passing("b"), name="test_b.py"
    )
    ran = lab.run(*lab.rules({"tests": "test_last", "action": "flaky"})).exits(1)
    assert ran.outcomes == {
        "TestA::test_last": "passed",
        "test_after": "passed",
        "test_a.py": "failed",
        "test_b": "passed",
        "test_b.py": "failed",
    }
    assert ran.results["test_a.py"]["message"] == "in the teardown of TestA: OSError: left a mess"


@pytest.mark.parametrize("flag", ["--setup-only", "--fixtures", "--log-file-format=x"])
def test_a_test_that_was_not_called_has_not_passed(lab, flag):
    lab.tests("def test_one(): assert 0")
    ran = lab.run(f"--pytest-arg={flag}")
    assert ran.code != 0
    assert set(ran.outcomes.values()) == {"not-run"}


def test_a_skip_for_a_gpu_that_vanished_does_not_stand(lab):
    lab.tests("""
        import torch
        def test_first():
            torch.ones(2, device="cuda")
            (DESK / "machine/gpus.json").write_text("[]")
        def test_second():
            if not torch.cuda.is_available(): pytest.skip("needs a GPU")
    """)
    ran = lab.run_on_gpu("--device-timeout", "6")
    assert ran.code != 0
    assert ran.outcomes["test_second"] == "not-run"


def test_a_library_that_only_a_source_build_has_does_not_fail_the_wheel(lab):
    missing = (
        "raise OSError('/torch/build/lib/libtorchbind_test.so: cannot open shared object file')"
    )
    lab.tests(f"""
        import torch
        def test_missing(): {missing}
        def test_other_library(): raise OSError("libtorch_hip.so: cannot open shared object file")
        def test_shipped_but_broken(tmp_path):
            torch.__file__ = str(tmp_path / "__init__.py")
            (tmp_path / "lib").mkdir()
            (tmp_path / "lib/libtorchbind_test.so").touch()
            raise OSError("Could not load this library: /torch/lib/libtorchbind_test.so")
    """)
    lab.tests(missing, name="test_b.py")
    ran = lab.run("--retries", "0")
    assert list(ran.outcomes.values()) == ["skipped", "failed", "failed", "skipped"]
    assert "libtorchbind_test.so, which only a source build" in ran.results["test_b.py"]["message"]


def test_a_failure_for_want_of_a_package_that_could_not_be_installed_says_so(lab, server):
    lab.write("pytorch/.ci/docker/requirements-ci.txt", "PyYAML==6.0\n")
    lab.tests(
        "def test_wants(): import yaml\n", "def test_typo(): import yamel\n", name="test_b.py"
    )
    lab.tests("import yaml", name="test_c.py")
    flags = ("--torch", "2.10", "--family", "cpu", "--pytorch-dir", lab.tree, *lab.fresh_out())
    ran = lab.gfxgate("run", *flags, "--retries", "0", "test_b.py", "test_c.py").exits(1)
    assert ran.outcomes == {"test_wants": "not-run", "test_typo": "failed", "test_c.py": "not-run"}
    for name in ("test_wants", "test_c.py"):
        assert "the package pyyaml, which is not installed" in ran.results[name]["message"]


def test_a_file_that_opens_a_gpu_at_import_is_skipped_only_on_the_cpu(lab):
    lab.tests("raise RuntimeError('No HIP GPUs are available')")
    assert lab.run().outcomes == {"test_a.py": "skipped"}
    assert lab.run_on_gpu().outcomes["test_a.py"] != "skipped"


def test_files_and_tests_that_would_leave_no_trace(lab):
    lab.tests("""
        def test_dies_once():
            if first_time("a"): os.abort()
        if not first_time("import"):
            def test_late(): pass
    """)
    lab.tests("", name="test_empty.py")
    lab.tests(passing("never"), name="sub/test_c.py")
    lab.write(
        "pytorch/test/sub/conftest.py",
        "import pytest\ndef pytest_configure(): raise pytest.UsageError('needs --gpu')",
    )
    ran = lab.run("--include", "test_a", "test_empty", "sub/test_c").exits(1, "needs --gpu")
    assert ran.outcomes == {
        "test_dies_once": "flaky",
        "test_late": "passed",
        "test_empty.py": "skipped",
        "sub/test_c.py": "failed",
    }


def test_a_file_whose_tests_differ_in_every_process_ends(lab):
    lab.tests("globals()[f'test_{os.getpid()}'] = lambda: None\ndef test_dies(): os.abort()")
    ran = lab.run("--retries", "3").exits(1)
    assert 2 < len(ran.outcomes) < 12


def test_a_rules_error_must_fit_every_failure_of_a_test(lab):
    lab.tests("""
        @pytest.fixture
        def other_error():
            yield
            raise RuntimeError("HIP error: invalid device function")
        def test_known(): assert False, "Scalars are not close"
        def test_both(other_error): test_known()
    """)
    rules = lab.rules({"tests": "test_*", "action": "xfail", "error": "Scalars are * close"})
    ran = lab.run("--retries", "0", *rules).exits(1)
    assert ran.outcomes == {"test_known": "xfailed", "test_both": "failed"}
