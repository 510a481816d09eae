"""What the owners and the process that starts them both need to know. No torch is imported."""

from typing import NamedTuple

OWNERS = 4
RING_SIZE = 3  # Owners 0 to 2 form the ring that serves the interpreter and the parent.
EXPERT_OWNER = 3
PEER_LOST = 75  # the exit status of an owner that ends because another process was lost
RECORD = "graph.json"  # the file that lists a stored graph's other files, with their hashes


class Placement(NamedTuple):
    """Where and how one owner runs."""

    rank: int
    init_method: str  # as torch.distributed takes it
    device: str
    threads: int
    nccl: bool  # whether this owner has a GPU to itself, as NCCL needs
    in_flight: int  # how many batches owner 0 keeps in the ring at once
    fp32_fallback: bool = False  # serve bf16 weights in fp32 if the device would emulate bf16
