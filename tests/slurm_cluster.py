"""A real two-node Slurm on the loopback address, private to the tests.

It binds tasks to cores, kills a job that exceeds its memory, and allows arrays of only four tasks.
"""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from tests.lab import wait_for

PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch")
NODES = ("first", "second")
CONFIG = """\
ClusterName=tests
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=1000
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherFrequency=task=1
JobAcctGatherParams=OverMemoryKill
MaxArraySize=4
SchedulerParameters=sched_interval=1,batch_sched_delay=0,bf_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=DEFAULT Sockets=1 CoresPerSocket=2 ThreadsPerCore=1 RealMemory=64000
NodeName=first NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[1]}
NodeName=second NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[2]}
PartitionName=main Nodes=ALL Default=YES State=UP PriorityTier=1 PreemptMode=REQUEUE
PartitionName=urgent Nodes=ALL State=UP PriorityTier=2
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
"""


def why_not():
    if absent := [program for program in PROGRAMS if not shutil.which(program)]:
        return f"Slurm is not installed (no {absent[0]}); .ci/run installs it"
    return None if os.geteuid() == 0 else "starting a private Slurm needs root"


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def _free_ports(count):
    with contextlib.ExitStack() as stack:
        servers = (socket.create_server(("127.0.0.1", 0)) for _ in range(count))
        return [stack.enter_context(server).getsockname()[1] for server in servers]


@contextlib.contextmanager
def cluster(monkeypatch):
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        folder, host = Path(name), socket.gethostname().partition(".")[0]
        config = CONFIG.format(host=host, folder=folder, ports=_free_ports(3))
        (folder / "slurm.conf").write_text(config)
        (folder / "munge.key").write_bytes(os.urandom(128))
        monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))

        def start(*command):
            log = stack.enter_context((folder / f"{command[0]}.out").open("a"))
            daemon = stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
            stack.callback(daemon.terminate)

        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed", "log")]
        start("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
        wait_for((folder / "munge.socket").exists)
        start("slurmctld", "-D")
        for node in NODES:
            start("slurmd", "-D", "-N", node)
        wait_for(lambda: slurm("sinfo", "--noheader", "--format=%t") == "idle")
        try:
            yield
        finally:
            slurm("scancel", "--user=root")
            wait_for(lambda: not slurm("squeue", "--noheader"))
