"""A worker process of the node launcher: `python -m common.launch.serve DEVICE REPLY_FD`.

It reads a job from each line of its input and answers each with a line. When its input closes, the
launcher has finished or died, and it stops as it would on SIGTERM.
"""

import faulthandler
import gc
import json
import os
import queue
import signal
import sys
import threading
from pathlib import Path


def main(device: str, reply_fd: str) -> None:
    faulthandler.enable()
    jobs: queue.SimpleQueue[Path] = queue.SimpleQueue()

    def listen() -> None:
        with open(sys.stdin.fileno(), closefd=False) as lines:
            for line in lines:
                jobs.put(Path(json.loads(line)))
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=listen, daemon=True).start()
    gc.disable()  # imports make a million objects that never die, so no collection need visit them
    from common.errors import DeviceFault, MachineFault
    from common.launch.worker import run_job

    gc.freeze()
    gc.enable()
    with open(int(reply_fd), "w", buffering=1) as replies:
        os.set_inheritable(replies.fileno(), False)
        while True:
            try:
                reply: object = {"failures": run_job(jobs.get(), device)}
            except MachineFault as fault:
                reply = {"refused": str(fault), "by_device": isinstance(fault, DeviceFault)}
            replies.write(json.dumps(reply) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
