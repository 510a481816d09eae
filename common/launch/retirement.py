"""Deciding which slots may take a job, so that a faulty GPU does not cost a grid its cells.

A slot whose device fails its check is retired at once. A GPU can also pass the check and then fail
every job, as when another process takes its memory. To tell that from a fault of the cells, a job
that fails whole on one GPU is tried on another.
"""

import socket
import sys
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from common.errors import DeviceFault
from common.grouping import group_by
from common.launch.devices import Slot

STRIKES = 2  # jobs in a row that fail on a GPU and finish on another, after which it is retired


class WorkingSlots:
    """The slots that are not retired, and how jobs have fared on their devices."""

    def __init__(self, slots: Sequence[Slot]) -> None:
        self.slots = [*slots]
        self._retired: dict[str, str] = {}  # the cause, by device
        self._told: set[str] = set()
        self._proven: set[str] = set()  # the devices that have finished a job
        self._finished: set[Hashable] = set()
        self._failed_on: dict[Hashable, set[str]] = defaultdict(set)  # devices, by job
        # For each device, the jobs that have failed on it since it last finished one, with causes.
        self._failing: dict[str, dict[Hashable, str]] = defaultdict(dict)
        for slot in slots:
            try:
                slot.identity()  # which starts the driver, so a bad one shows before any work
            except DeviceFault as fault:
                self.retire([slot], str(fault))

    def allows(self, job: Hashable, slot: Slot) -> bool:
        """Whether the job may go to this slot. A job that has failed goes only to a sound GPU."""
        if slot not in self.slots:
            return False
        if not (failed_on := self._failed_on.get(job)):
            return True
        cells_at_fault = len(failed_on) > 1 and not failed_on.isdisjoint(self._proven)
        sound = slot.device in self._proven or not self._failing[slot.device]
        return slot.on_gpu and slot.device not in failed_on and sound and not cells_at_fault

    def can_place(self, job: Hashable) -> bool:
        return any(self.allows(job, slot) for slot in self.slots)

    def failed(self, job: Hashable, slot: Slot, cause: str) -> None:
        """Record that none of the job's cells finished."""
        self._failed_on[job].add(slot.device)
        if slot.on_gpu:  # the cores of one processor are not at fault one by one
            self._failing[slot.device][job] = cause

    def forget(self, job: Hashable) -> None:
        """Let a job that has failed start over, on any slot."""
        self._failed_on.pop(job, None)

    def finished(self, job: Hashable, slot: Slot) -> None:
        self._proven.add(slot.device)
        self._failing[slot.device].clear()
        self._finished.add(job)
        for device, failing in self._failing.items():
            causes = [cause for failed, cause in failing.items() if failed in self._finished]
            if len(causes) >= STRIKES and device not in self._retired:
                self.retire(
                    [other for other in self.slots if other.device == device],
                    f"Jobs fail there that finish on other GPUs, the last with: {causes[-1]}",
                )
        self.tell()

    def retire(self, slots: Sequence[Slot], cause: str) -> None:
        """Give these slots no more jobs. Raise `DeviceFault` if they were the last."""
        self.slots = [slot for slot in self.slots if slot not in slots]
        self._retired |= {slot.device: cause for slot in slots}
        self.raise_if_none_left()

    def raise_if_none_left(self) -> None:
        if not self.slots:
            raise DeviceFault("\n".join(self._describe(self._retired, "cannot be used")))

    def tell(self) -> None:
        """Warn of retired devices. This waits for a finished job: if all fail, one error does."""
        for line in self._describe(self._retired.keys() - self._told, "will get no more cells"):
            print(f"warning: {line}", file=sys.stderr)
        self._told |= self._retired.keys()

    def _describe(self, devices: Iterable[str], outcome: str) -> list[str]:
        """Give one line to each cause."""
        return [
            f"{', '.join(alike)} on {socket.gethostname()} {outcome}. {self._retired[alike[0]]}"
            for alike in group_by(sorted(devices), self._retired.__getitem__)
        ]
