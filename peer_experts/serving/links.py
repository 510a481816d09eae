"""The one-way links between owners, over `torch.distributed`.

    0 → 1 → 2 → 0        the interpreter's and the parent's ring
            2 → 3 → 0    the expert's way back

Each link is a process group of its own, so that losing owner 3 breaks nothing in the ring. Headers
go over gloo, which notices a closed connection; states go over NCCL where each owner has a GPU.
"""

import resource
from datetime import timedelta
from enum import IntEnum
from typing import Any, NamedTuple

import safetensors.torch
import torch
import torch.distributed as dist
from torch import Tensor

from peer_experts.llama.prefix_tree import Chunk
from peer_experts.serving.placement import OWNERS
from peer_experts.serving.shard import Route, Step

LINKS = ((0, 1), (1, 2), (2, 0), (2, 3), (3, 0))
START_TIMEOUT = timedelta(minutes=30)  # for the slowest owner to read its shard
IDLE_TIMEOUT = timedelta(days=365)  # An owner waits for work for as long as it is connected.


class Command(IntEnum):
    FORWARD = 0
    STOP_EXPERT = 1  # The expert's owner exits.
    STOP = 2  # All owners exit.


class Message(NamedTuple):
    command: Command
    step: Step | None = None  # left out on the way back to owner 0
    states: Tensor | None = None  # [node, width], of new nodes only


class LinkBroken(Exception):
    """The owner at the other end has gone."""


class Links:
    """One owner's connections. Creating them waits until all four owners have joined."""

    def __init__(self, rank: int, init_method: str, device: str, nccl: bool) -> None:
        self.rank, self.device = rank, device
        # [owner, 2]: each owner's peak memory and bytes sent, passed on in every message.
        self.usage = torch.zeros(OWNERS, 2, dtype=torch.int64)
        dist.init_process_group("gloo", init_method, START_TIMEOUT, OWNERS, rank)
        # Machines may differ, and NCCL is used only if every owner can use it.
        all_have_nccl = torch.tensor(int(nccl))
        dist.all_reduce(all_have_nccl, dist.ReduceOp.MIN)
        self.wire_device, backend = (
            (device, "cpu:gloo,cuda:nccl") if all_have_nccl else ("cpu", "gloo")
        )
        # For a link between two other owners, torch returns a placeholder and no group.
        self._groups: dict[tuple[int, int], Any] = {
            link: dist.new_group(sorted(link), IDLE_TIMEOUT, backend) for link in LINKS
        }
        dist.barrier()
        self._sent = 0

    def send(self, to: int, message: Message) -> None:
        command, step, states = message
        header = {"command": torch.tensor(command.value), "usage": self.usage.clone()}
        peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        header["usage"][self.rank] = torch.tensor([peak, self._sent])
        if step:
            start, *tensors = step.chunk
            header["step"] = torch.tensor([step.route, step.cache_id, step.capacity, start])
            header |= zip(Chunk._fields[1:], map(torch.as_tensor, tensors), strict=True)
        if states is not None:
            header |= {"like": states[:0].cpu(), "nodes": torch.tensor(len(states))}
        packed = torch.frombuffer(bytearray(safetensors.torch.save(header)), dtype=torch.uint8)
        tensors_to_send = [torch.tensor([len(packed)]), packed]
        if states is not None and len(states):
            tensors_to_send.append(states.contiguous().to(self.wire_device))
        try:
            for tensor in tensors_to_send:
                dist.send(tensor, to, self._groups[self.rank, to])
                self._sent += tensor.nbytes
        except RuntimeError as error:
            raise LinkBroken from error

    def receive(self, source: int) -> Message:
        def filled(tensor: Tensor) -> Tensor:
            try:
                if len(tensor):
                    dist.recv(tensor, source, self._groups[source, self.rank])
            except RuntimeError as error:
                raise LinkBroken from error
            return tensor

        size = int(filled(torch.zeros(1, dtype=torch.int64)))
        packed = filled(torch.empty(size, dtype=torch.uint8))
        header = safetensors.torch.load(packed.numpy().tobytes())
        self.usage = self.usage.maximum(header["usage"])
        step = states = None
        if "step" in header:
            route, cache_id, capacity, start = header["step"].tolist()
            chunk = Chunk(start, *(header[name] for name in Chunk._fields[1:]))
            step = Step(Route(route), cache_id, capacity, chunk)
        if (like := header.get("like")) is not None:
            empty = like.new_empty((int(header["nodes"]), like.shape[1]), device=self.wire_device)
            states = filled(empty).to(self.device)
        return Message(Command(int(header["command"])), step, states)
