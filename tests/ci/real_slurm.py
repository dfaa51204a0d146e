"""A night on a real one-node Slurm, with a requeue. Run by `nox -s slurm`, and not in CI.

That session gives it a network namespace, so the daemons listen on a loopback of their own.
"""

import json
import os
import socket
import subprocess

import psutil
import pytest

from lab import PYTHON, wait_until

BUILD = "2.10.0+rocm7.15.0a20260717"


@pytest.fixture
def cluster(lab, tmp_path_factory):
    """Starts munged, slurmctld and slurmd, with one GPU. Yields a runner of their commands."""
    up = [name for name, link in psutil.net_if_stats().items() if link.isup]
    assert up == ["lo"], "run this through `nox -s slurm`"
    state, node = tmp_path_factory.mktemp("slurm"), socket.gethostname().partition(".")[0]
    (state / "munge.key").write_bytes(os.urandom(128))
    (state / "munge.key").chmod(0o600)
    (state / "gres.conf").write_text("Name=gpu File=/dev/zero\n")
    (state / "slurm.conf").write_text(
        f"""
        ClusterName=test
        SlurmctldHost={node}(127.0.0.1)
        AuthInfo=socket={state}/munge.socket,cred_expire=5
        StateSaveLocation={state}/saved
        SlurmdSpoolDir={state}/spool
        SlurmctldPidFile={state}/slurmctld.pid
        SlurmdPidFile={state}/slurmd.pid
        ProctrackType=proctrack/linuxproc
        MailProg=/bin/true
        SelectType=select/cons_tres
        SchedulerParameters=sched_interval=1,batch_sched_delay=0
        SlurmdParameters=config_overrides
        GresTypes=gpu
        NodeName={node} NodeAddr=127.0.0.1 CPUs=2 Gres=gpu:1
        PartitionName=all Nodes={node} Default=YES
        """
    )
    lab.env["SLURM_CONF"] = str(state / "slurm.conf")
    munge_files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
    munged = ["munged", "--foreground", "--force"]
    munged += [f"--{flag}={state}/munge.{suffix}" for flag, suffix in munge_files.items()]

    def call(*words, check=True):
        done = subprocess.run(
            words, cwd=lab.path, env=lab.env, capture_output=True, text=True, check=False
        )
        assert not (check and done.returncode), done.stderr
        return done.stdout

    daemons = []
    try:
        for command in (munged, ["slurmctld", "-D"], ["slurmd", "-D"]):
            with (state / f"{command[0]}.log").open("w") as log:
                daemons.append(subprocess.Popen(command, env=lab.env, stdout=log, stderr=log))
            wait_until((state / "munge.socket").exists)
        wait_until(lambda: "idle" in call("sinfo", "--noheader", check=False))
        yield call
    finally:
        call("scancel", "--partition=all", check=False)
        for daemon in reversed(daemons):
            daemon.terminate()
            daemon.wait()


def test_a_requeued_shard_resumes_and_the_gate_waits_for_it(lab, server, cluster):
    lab.tests(
        """
        @pytest.mark.parametrize('n', range(20))
        def test_many(n):
            if len((DESK / 'ran').read_text().split()) == 3 and first_time('hang'):
                tell('job', f"{os.environ['SLURM_ARRAY_JOB_ID']}_{os.environ['SLURM_ARRAY_TASK_ID']}")
                time.sleep(600)
            tell('ran', n)
        """
    )
    lab.write("ran", "")
    server.publish("multi", BUILD, commit=lab.commit(), targets=["gfx1100"])
    filters = ("--torch", "2.10", "--family", "gfx110X", "--python", PYTHON, "--num-shards", "2")
    lab.write(
        "night.sh", lab.gfxgate("matrix", *filters, "--pin", "--format", "slurm").exits(0).out
    )
    lab.env["GFXGATE_NIGHT"] = "a night"
    assert "Submitted 2 shards" in cluster("bash", "night.sh", "--time=30")

    wait_until(lambda: lab.lines("job"), 300)
    (job,) = lab.lines("job")
    cluster("scontrol", "requeue", job)
    wait_until(lambda: not cluster("squeue", "--noheader"), 600)

    assert "Restarts=1" in cluster("scontrol", "show", "job", job)
    assert sorted(map(int, lab.lines("ran"))) == list(range(20)), "each test ran exactly once"
    assert lab.read("a night/logs/gate.log").endswith("Verdict: passed\n")
    assert json.loads(lab.read("a night/report/run.json"))["counts"]["passed"] == 20
    jobs = cluster("scontrol", "--oneliner", "show", "job").splitlines()
    assert ["JobState=COMPLETED" in line for line in jobs] == [True] * 3
