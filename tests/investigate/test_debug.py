"""gfxgate debug."""

import os
import select
import subprocess

from lab import linux_only, passing

pytestmark = linux_only


def talk(lab, words, replies):
    """Run a command on a pseudo-terminal, and type each reply at a prompt of pdb."""
    ours, theirs = os.openpty()
    process = lab.start(*words, stdin=theirs, stdout=theirs, stderr=theirs, env={"TERM": "dumb"})
    os.close(theirs)
    seen, typed = b"", 0
    with open(ours, "r+b", buffering=0) as terminal:
        while select.select([terminal], [], [], 120)[0]:
            try:
                seen += terminal.read(4096)
            except OSError:  # The other end has closed.
                break
            if typed < min(seen.count(b"(Pdb) "), len(replies)):
                terminal.write(f"{replies[typed]}\n".encode())
                typed += 1
    return process.wait(10), seen.decode()


def test_pdb_works_in_the_venv_and_variables_of_the_last_run(lab):
    lab.tests("""
        class TestA(unittest.TestCase):
            def test_bad(self):
                secret = 6 * int(os.environ["KNOB"].strip("/"))
                if sys.stdin.isatty(): breakpoint()
                assert False
        """)
    lab.run("--env", "KNOB=/7", "--retries", "0").exits(1)
    replies = ["p secret", "c", "p secret + 1", "c"]
    code, seen = talk(lab, ["debug", "TestA.test_bad", "--pdb"], replies)
    assert code == 1, seen
    assert "\n42\r" in seen
    assert "\n43\r" in seen.partition("post_mortem")[2]


def test_print_shows_a_command_that_needs_no_gfxgate(lab):
    lab.tests(
        passing("fine"),
        "def test_bad(): tell('seen', [os.environ[n] for n in ('KNOB', 'HIP_VISIBLE_DEVICES')]); assert 0",
    )
    folder = lab.run_on_gpu(
        "--env", "KNOB=a 'b'", "--env", "MY_TOKEN=hunter2", "--retries", "0"
    ).folder
    printed = lab.gfxgate("debug", folder, "--print", env={"MY_TOKEN": "hunter3"}).exits(0).out
    assert "hunter" not in printed
    assert len(lab.lines("seen")) == 1
    done = subprocess.run(["sh", "-c", printed], env=lab.env, capture_output=True, check=False)
    assert b"1 failed" in done.stdout
    assert lab.lines("seen") == [str(["a 'b'", "0"])] * 2


def test_under_a_wrapper_and_the_exit_statuses(lab):
    lab.tests(passing("fine"), "def test_crash(): segfault()")
    lab.write("bin/gdb", '#!/bin/sh\necho "gdb got $1 $2"; shift 2; exec "$@"\n').chmod(0o755)
    setup = "--venv", lab.venv, "--pytorch-dir", lab.tree, "--family", "cpu"

    def debug(*words):
        return lab.gfxgate("debug", *setup, *words)

    debug("pytorch/test/test_a.py::test_fine", "--under", "bin/gdb -q").exits(
        0, "gdb got -q --args"
    )
    debug("test_a.py::test_crash", "--retries", "3").exits(1, "SIGSEGV", "--retries has no effect")
    debug("test_a.py::test_fine", "test_a.py::test_crash").exits(2, "debug runs one test")
    debug("test_a.py::test_fine", "--under", "no-such-debugger").exits(2, "not on PATH")


def test_it_shows_a_test_the_gpus_that_a_worker_would(lab):
    lab.gpus("gfx1100", "gfx1100")
    lab.write("gfxgate.toml", "[suites.two]\nfiles = ['test_a.py']\ngpus = 2")
    lab.tests("def test_x(): tell('seen', os.environ['HIP_VISIBLE_DEVICES'])")
    lab.run_on_gpu("--suite", "two").exits(0)
    lab.gfxgate("debug", "test_a.py::test_x").exits(0)
    assert lab.lines("seen") == ["0,1", "0,1"]
