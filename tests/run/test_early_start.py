"""A worker that starts before the device has been checked."""


def test_the_first_worker_imports_torch_during_the_device_check(lab):
    """The probe goes on only once a worker has started, and that worker runs the test."""
    lab.write(
        "hooks/sitecustomize.py",
        """
        import os, sys, time
        early = os.path.join(os.environ["DESK"], "early")
        if "--preload" in sys.orig_argv:
            with open(early, "a") as stream: print(os.getpid(), file=stream)
        probing = "gfxgate_probe" in str(sys.orig_argv) and {"cpu", "cuda"} & set(sys.orig_argv)
        while probing and not os.path.exists(early): time.sleep(0.02)
        """,
    )
    lab.write(
        "pytorch/test/test_a.py",
        f"import torch, os\ndef test_one(): assert int(open(r'{lab.path / 'early'}').read()) == os.getpid()",
    )
    for family in ("cpu", "gfx110X"):
        words = "--family", family, "--retries", "0", "--device-timeout", "60"
        lab.run(*words, env={"PYTHONPATH": str(lab.path / "hooks")}).exits(0)
        (lab.path / "early").unlink()
