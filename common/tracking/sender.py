"""The process that talks to W&B's server: `python -m common.tracking.sender PARENT DEADLINE`.

Its input is a file that its parent appends requests to, and it prints a line for each upload that
has ended. It outlives its parent by at most the deadline. It may be killed at any time, since a run
counts as sent only once the server says that it is finished.
"""

import json
import math
import os
import shutil
import sys
import threading
import time
from pathlib import Path
from typing import Any

from common.errors import WithheldError, describe
from common.tracking.folder import WandbFolder, sole_delivery, sync_mark, write_receipt
from common.tracking.outbox import POLL_SECONDS, GrowingFile
from common.tracking.session import closing_on_error, import_wandb, start_run
from common.tracking.upload import Upload

# An open run takes about five open files. A cell that gets no live run is sent when it stops.
MAX_LIVE_RUNS, MAX_OPEN_RUNS = 32, 48
SETTLE_SECONDS = 10  # for which the newest row is held back, since the fit's end may add to it
CONFIRM_PAUSES = (0, 1, 2, 4)  # seconds before each look at whether the server has the whole run


class Deliveries:
    """The uploads that have not ended, by number. A thread delivers each, when there is room."""

    def __init__(self) -> None:
        self.uploads: dict[int, Upload] = {}
        self.threads: dict[int, threading.Thread] = {}
        self.tried: set[int] = set()  # a live run that fails is tried again when its cell stops
        self.ended: set[int] = set()

    def take(self, number: int, request: dict[str, Any]) -> None:
        if "identifier" in request:
            self.uploads[number] = Upload(**request)
        elif (upload := self.uploads.get(number)) and "row" in request:
            upload.add_row(request["row"])
        elif upload:
            upload.summary, upload.exit_code = request["summary"], request["exit_code"]

    def stop_live_runs(self) -> None:
        for upload in self.uploads.values():
            if upload.exit_code is None:
                upload.exit_code = 1

    def advance(self) -> None:
        self.threads = {n: thread for n, thread in self.threads.items() if thread.is_alive()}
        self.uploads = {n: upload for n, upload in self.uploads.items() if n not in self.ended}
        for number, upload in self.uploads.items():
            live = upload.exit_code is None
            if number in self.threads or (live and number in self.tried):
                continue
            if len(self.threads) < (MAX_LIVE_RUNS if live else MAX_OPEN_RUNS):
                self.threads[number] = threading.Thread(target=self._try, args=(number, upload))
                self.threads[number].start()

    def _try(self, number: int, upload: Upload) -> None:
        cause, last_try = None, upload.exit_code is not None
        self.tried.add(number)
        try:
            _deliver(upload)
        except Exception as error:
            cause = describe(error)
        if last_try or not cause:
            self.ended.add(number)
        reply = {"number": number, "ended": number in self.ended, "cause": cause}
        os.write(sys.stdout.fileno(), f"{json.dumps(reply)}\n".encode())


def main(parent: int, deadline: float) -> None:
    import_wandb().setup()
    requests, deliveries, end = GrowingFile(sys.stdin.buffer), Deliveries(), math.inf
    while time.monotonic() < end:
        orphaned = os.getppid() != parent  # asked first, so that no last request is missed
        for request in requests.new_records():
            deliveries.take(request.pop("number"), request)
        if orphaned:
            end = min(end, time.monotonic() + deadline)
            deliveries.stop_live_runs()
        deliveries.advance()
        if orphaned and not deliveries.uploads:
            return
        time.sleep(POLL_SECONDS)


def _deliver(upload: Upload) -> None:
    with sole_delivery(upload) as wanted:
        if wanted and upload.offline_file:
            _sync(upload, Path(upload.offline_file))
        elif wanted:
            _stream(upload)


def _stream(upload: Upload) -> None:
    """Log the rows as they come. Those that the server already has are dropped by the client."""
    scratch = WandbFolder(Path(upload.root)).new_scratch()
    try:
        run = start_run(upload.identifier, upload.description, scratch, offline=False)
        with closing_on_error(run):
            upload.finish(run, _log_live(upload, run))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    if upload.exit_code == 0:
        _confirm(upload)


def _log_live(upload: Upload, run: Any) -> int:
    """Log rows until the cell stops, and return how many."""
    logged, seen, seen_at = 0, 0, time.monotonic()
    while upload.exit_code is None:
        if (count := len(upload.rows)) > seen:
            seen, seen_at = count, time.monotonic()
        settled = seen if time.monotonic() > seen_at + SETTLE_SECONDS else max(seen - 1, logged)
        upload.log_rows(run, logged, settled)
        logged = settled
        time.sleep(POLL_SECONDS)
    return logged


def _sync(upload: Upload, file: Path) -> None:
    from wandb.cli.cli import sync

    entity = upload.description["entity"]
    sync.main([str(file), *(["--entity", entity] if entity else [])], standalone_mode=False)
    sync_mark(file).unlink(missing_ok=True)  # which is written even if the server refused the run
    _confirm(upload)


def _confirm(upload: Upload) -> None:
    """Write the receipt if the server agrees. The client reports no error for refused rows."""
    api: Any = import_wandb().Api()
    entity = upload.description["entity"] or api.default_entity
    for pause in CONFIRM_PAUSES:
        time.sleep(pause)
        api.flush()
        run = api.run(f"{entity}/{upload.description['project']}/{upload.identifier}")
        if run.state == "finished":
            write_receipt(upload)
            return
    raise WithheldError("the server did not take the whole run")


if __name__ == "__main__":
    try:
        main(int(sys.argv[1]), float(sys.argv[2]))
    finally:
        os._exit(0)  # W&B's exit hook would wait for the server
