"""The one-way links between owners, over `torch.distributed`.

    0 → 1 → 2 → 0        the interpreter's and the parent's ring
            2 → 3 → 0    the expert's way back

Each link is a process group of its own, so that losing owner 3 breaks nothing in the ring. Headers
go over gloo, which notices a closed connection; states go over NCCL where each owner has a GPU.
"""

import resource
from datetime import timedelta
from enum import IntEnum
from typing import NamedTuple

import safetensors.torch
import torch
import torch.distributed as dist
from torch import Tensor

from peer_experts.forest import Growth
from peer_experts.owners import OWNERS
from peer_experts.share import Route, Step

LINKS = ((0, 1), (1, 2), (2, 0), (2, 3), (3, 0))
MEETING = timedelta(minutes=30)  # for the slowest owner to read its shard
IDLE = timedelta(days=365)  # an owner waits for work as long as its connections stand


class Order(IntEnum):
    PASS = 0
    RETIRE = 1  # the expert exits
    STOP = 2  # all exit


class Message(NamedTuple):
    order: Order
    step: Step | None = None  # left out on the way back to owner 0
    states: Tensor | None = None  # [node, width], of new nodes only


class LinkBroken(Exception):
    """The owner at the other end has gone."""


class Links:
    def __init__(self, rank: int, meeting: str, device: str, nccl: bool) -> None:
        self.rank, self.device = rank, device
        # [owner, 2]: peak memory and bytes sent, as last heard. Each message carries it along.
        self.usage = torch.zeros(OWNERS, 2, dtype=torch.int64)
        dist.init_process_group("gloo", meeting, MEETING, OWNERS, rank)
        able = torch.tensor(int(nccl))  # machines may differ, and a link needs it at both ends
        dist.all_reduce(able, dist.ReduceOp.MIN)
        self.wire, backend = (device, "cpu:gloo,cuda:nccl") if able else ("cpu", "gloo")
        self._groups = {link: dist.new_group(sorted(link), IDLE, backend) for link in LINKS}
        dist.barrier()
        self._sent = 0

    def send(self, to: int, message: Message) -> None:
        order, step, states = message
        header = {"order": torch.tensor(order.value), "usage": self.usage.clone()}
        peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        header["usage"][self.rank] = torch.tensor([peak, self._sent])
        if step:
            start, *tensors = step.growth
            header["step"] = torch.tensor([step.route, step.slot, step.capacity, start])
            header |= zip(Growth._fields[1:], map(torch.as_tensor, tensors), strict=True)
        if states is not None:
            header |= {"like": states[:0].cpu(), "nodes": torch.tensor(len(states))}
        packed = torch.frombuffer(bytearray(safetensors.torch.save(header)), dtype=torch.uint8)
        parts = [torch.tensor([len(packed)]), packed]
        if states is not None and len(states):
            parts.append(states.contiguous().to(self.wire))
        try:
            for part in parts:
                dist.send(part, to, self._groups[self.rank, to])
                self._sent += part.nbytes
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
            route, slot, capacity, start = header["step"].tolist()
            growth = Growth(start, *(header[name] for name in Growth._fields[1:]))
            step = Step(Route(route), slot, capacity, growth)
        if (like := header.get("like")) is not None:
            empty = like.new_empty((int(header["nodes"]), like.shape[1]), device=self.wire)
            states = filled(empty).to(self.device)
        return Message(Order(int(header["order"])), step, states)
