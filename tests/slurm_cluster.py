"""A real one-node Slurm on the loopback address, private to the tests."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from tests.lab import wait_for

PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch")
CONFIG = """\
ClusterName=tests
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0,bf_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
NodeName={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=64000
PartitionName=main Nodes={host} Default=YES State=UP PriorityTier=1 PreemptMode=REQUEUE
PartitionName=urgent Nodes={host} State=UP PriorityTier=2
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
"""


def why_not():
    if absent := [program for program in PROGRAMS if not shutil.which(program)]:
        return f"Slurm is not installed (no {absent[0]}); .ci/run installs it"
    return None if os.geteuid() == 0 else "starting a private Slurm needs root"


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextlib.contextmanager
def cluster(monkeypatch):
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        folder, host = Path(name), socket.gethostname().partition(".")[0]
        config = CONFIG.format(host=host, folder=folder, ports=[_free_port(), _free_port()])
        (folder / "slurm.conf").write_text(config)
        (folder / "munge.key").write_bytes(os.urandom(128))
        monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))

        def start(*command):
            log = stack.enter_context((folder / f"{command[0]}.out").open("w"))
            daemon = stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
            stack.callback(daemon.terminate)

        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed", "log")]
        start("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
        wait_for((folder / "munge.socket").exists)
        start("slurmctld", "-D")
        start("slurmd", "-D")
        wait_for(lambda: "idle" in slurm("sinfo", "--noheader", "--format=%t"))
        try:
            yield
        finally:
            slurm("scancel", "--user=root")
            wait_for(lambda: not slurm("squeue", "--noheader"))
