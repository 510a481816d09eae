"""One owner's process. Owner 0 leads: it holds the tokenisers and decodes. The others relay."""

import os
import queue
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from common.fit import prepare_process
from common.study import WithheldError
from peer_experts.answering import Answerer
from peer_experts.graph import StoredGraph
from peer_experts.links import LinkBroken, Links, Message, Order
from peer_experts.owners import BEREAVED, OWNERS, Seat
from peer_experts.share import EXPERT_OWNER, Route, Share, Step

LAST = 2  # of the ring
EXPERT_GONE = (
    "The expert's owner has exited, so questions about the directory cannot be answered. "
    "The parent still answers others."
)


class Usage(NamedTuple):
    peak_memory: int  # bytes
    sent: int


def take_seat(folder: Path, seat: Seat) -> "Leader | Relay":
    """Check and read this owner's own files, then meet the others."""
    prepare_process(
        seat.threads, torch.device(seat.device)
    )  # as where the retained outputs were made
    graph = StoredGraph(folder)
    texts = graph.texts() if seat.rank == 0 else None
    share = graph.share(seat.rank, seat.device)
    links = Links(seat.rank, seat.meeting, seat.device, seat.nccl)
    return Leader(Ring(share, links, seat.in_flight), *texts) if texts else Relay(share, links)


class Relay(NamedTuple):
    share: Share
    links: Links

    def serve(self) -> None:
        """Until it is told to stop, or the owner before it is lost."""
        try:
            while self._pass_on(self.links.receive(self.links.rank - 1)):
                pass
        except LinkBroken:
            os._exit(BEREAVED)

    def _pass_on(self, message: Message) -> bool:
        order, step, states = message
        rank, links = self.links.rank, self.links
        if step and states is not None:
            message = Message(order, step, self.share.advance(step, states))
        home = message._replace(step=None)
        if rank == EXPERT_OWNER:
            links.send(0, home)
            return order is Order.PASS
        for_expert = order is Order.RETIRE or (step is not None and step.route is Route.EXPERT)
        if rank == LAST and (for_expert or order is Order.STOP):
            with suppress(LinkBroken):  # owner 0 hears of it directly
                links.send(EXPERT_OWNER, message)
        if rank != LAST:
            links.send(rank + 1, message)
        elif not for_expert:
            links.send(0, home)
        return order is not Order.STOP


class Ring:
    """The network as owner 0 sees it. Threads always listen, so no sender can block for good."""

    def __init__(self, share: Share, links: Links, in_flight: int) -> None:
        self.share, self.links, self.in_flight = share, links, in_flight
        self._replies: dict[int, queue.SimpleQueue[Tensor | None]] = {
            source: queue.SimpleQueue() for source in (LAST, EXPERT_OWNER)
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
            if source == LAST:
                os._exit(BEREAVED)
        finally:
            self._replies[source].put(None)

    def send(self, step: Step, tokens: Sequence[int]) -> None:
        if step.route is Route.EXPERT and not self._listeners[EXPERT_OWNER].is_alive():
            raise WithheldError(EXPERT_GONE)
        self._to_next(Message(Order.PASS, step, self.share.begin(step, tokens)))

    def receive(self, route: Route) -> Tensor:
        replies = self._replies[EXPERT_OWNER if route is Route.EXPERT else LAST]
        if (states := replies.get()) is None:
            replies.put(None)
            raise WithheldError(EXPERT_GONE)
        return self.share.end(route, states)

    def order(self, order: Order) -> None:
        """Returns when those that it concerns have answered or gone."""
        self._to_next(Message(order))
        for source in self._listeners if order is Order.STOP else [EXPERT_OWNER]:
            self._listeners[source].join()

    def _to_next(self, message: Message) -> None:
        try:
            self.links.send(1, message)
        except LinkBroken:
            os._exit(BEREAVED)


class Leader(Answerer):
    network: Ring

    def usage(self) -> list[Usage]:
        return [Usage(*self.network.links.usage[owner].tolist()) for owner in range(OWNERS)]

    def retire_expert(self) -> None:
        self.network.order(Order.RETIRE)

    def stop(self) -> None:
        self.network.order(Order.STOP)
