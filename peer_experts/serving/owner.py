"""An owner's process. Owner 0 leads: it tokenises and decodes. The others relay states."""

import os
import queue
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from common.fit import has_native_bf16, prepare_process, tried_device
from common.study import WithheldError
from peer_experts.serving.answering import Answerer
from peer_experts.serving.graph import StoredGraph
from peer_experts.serving.links import Command, LinkBroken, Links, Message
from peer_experts.serving.placement import EXPERT_OWNER, OWNERS, PEER_LOST, RING_SIZE, Placement
from peer_experts.serving.shard import Route, Shard, Step

LAST_IN_RING = RING_SIZE - 1
EXPERT_GONE = (
    "The expert's owner has exited, so questions about the directory cannot be answered. "
    "The parent still answers others."
)


class Usage(NamedTuple):
    peak_memory: int  # bytes
    sent: int  # bytes


def start_owner(folder: Path, placement: Placement) -> Leader | Relay:
    """Check and read this owner's files, then connect to the other owners."""
    # These must match the process that made the retained outputs, or rounding could differ.
    device = tried_device(placement.device)
    prepare_process(placement.threads, device)
    graph = StoredGraph(folder)
    texts = graph.chats_and_directory() if placement.rank == 0 else None
    in_fp32 = placement.fp32_fallback and not has_native_bf16(device)
    shard = graph.shard(placement.rank, placement.device, torch.float32 if in_fp32 else None)
    links = Links(placement.rank, placement.init_method, placement.device, placement.nccl)
    return Leader(Ring(shard, links, placement.in_flight), *texts) if texts else Relay(shard, links)


class Relay(NamedTuple):
    """Owner 1, 2 or 3: it runs its shard on the states that arrive, and sends them on."""

    shard: Shard
    links: Links

    def serve(self) -> None:
        """Relay messages until told to stop. Exit the process if a link is lost."""
        try:
            while self._pass_on(self.links.receive(self.links.rank - 1)):
                pass
        except LinkBroken:
            os._exit(PEER_LOST)

    def _pass_on(self, message: Message) -> bool:
        """Handle one message, and return whether to go on serving."""
        command, step, states = message
        rank, links = self.links.rank, self.links
        if step and states is not None:
            message = Message(command, step, self.shard.advance(step, states))
        to_leader = message._replace(step=None)
        if rank == EXPERT_OWNER:
            links.send(0, to_leader)
            return command is Command.FORWARD
        for_expert = command is Command.STOP_EXPERT or (
            step is not None and step.route is Route.EXPERT
        )
        if rank == LAST_IN_RING and (for_expert or command is Command.STOP):
            with suppress(LinkBroken):  # owner 0 hears of it directly
                links.send(EXPERT_OWNER, message)
        if rank != LAST_IN_RING:
            links.send(rank + 1, message)
        elif not for_expert:
            links.send(0, to_leader)
        return command is not Command.STOP


class Ring:
    """The `Network` of four owners, as owner 0 sees it.

    A thread listens on each incoming link at all times, so that no sender can block for ever.
    """

    def __init__(self, shard: Shard, links: Links, in_flight: int) -> None:
        self.shard, self.links, self.in_flight = shard, links, in_flight
        self._replies: dict[int, queue.SimpleQueue[Tensor | None]] = {
            source: queue.SimpleQueue() for source in (LAST_IN_RING, EXPERT_OWNER)
        }
        self._listeners = {
            source: threading.Thread(target=self._listen, args=(source,), daemon=True)
            for source in self._replies
        }
        for listener in self._listeners.values():
            listener.start()

    def _listen(self, source: int) -> None:
        try:
            while (states := self.links.receive(source).states) is not None:
                self._replies[source].put(states)
        except LinkBroken:
            if source == LAST_IN_RING:
                os._exit(PEER_LOST)
        finally:
            self._replies[source].put(None)

    def send(self, step: Step, tokens: Sequence[int]) -> None:
        if step.route is Route.EXPERT and not self._listeners[EXPERT_OWNER].is_alive():
            raise WithheldError(EXPERT_GONE)
        self._to_next(Message(Command.FORWARD, step, self.shard.embed_and_advance(step, tokens)))

    def receive(self, route: Route) -> Tensor:
        replies = self._replies[EXPERT_OWNER if route is Route.EXPERT else LAST_IN_RING]
        if (states := replies.get()) is None:
            replies.put(None)
            raise WithheldError(EXPERT_GONE)
        return self.shard.logits(route, states)

    def command(self, command: Command) -> None:
        """Send a command, and wait until the owners that it stops have replied or gone."""
        self._to_next(Message(command))
        for source in self._listeners if command is Command.STOP else [EXPERT_OWNER]:
            self._listeners[source].join()

    def _to_next(self, message: Message) -> None:
        try:
            self.links.send(1, message)
        except LinkBroken:
            os._exit(PEER_LOST)


class Leader(Answerer):
    """Owner 0. `Owners.call` runs these methods and those of `Answerer`."""

    network: Ring

    def usage(self) -> list[Usage]:
        return [Usage(*self.network.links.usage[owner].tolist()) for owner in range(OWNERS)]

    def stop_expert(self) -> None:
        self.network.command(Command.STOP_EXPERT)

    def stop(self) -> None:
        self.network.command(Command.STOP)
