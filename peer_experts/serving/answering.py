"""Answering questions: each is routed, interpreted, checked, rewritten and then answered."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from common.study import UsageError
from peer_experts.llama.chat import Chat
from peer_experts.serving import decoding
from peer_experts.serving.answer import MAX_CHARACTERS, Answer
from peer_experts.serving.directory import Directory
from peer_experts.serving.interpreter import Interpreter
from peer_experts.serving.shard import Network, Route

PARENT_TOKENS = 128  # the longest answer of the parent


class Answerer:
    """Answers with a graph's models, whether `network` is one process or four owners."""

    def __init__(self, network: Network, chats: Mapping[str, Chat], directory: Directory) -> None:
        self.network, self.chats, self.directory = network, chats, directory
        self._interpreter = Interpreter(network, chats, directory)

    def answer(self, questions: Sequence[str], parent_tokens: int = PARENT_TOKENS) -> list[Answer]:
        for question in questions:
            if not question.strip() or len(question) > MAX_CHARACTERS:
                raise UsageError(
                    f"A question needs 1 to {MAX_CHARACTERS:,} characters, and one has "
                    f"{len(question.strip()):,}."
                )
        pending = {q: Answer(q, "parent", "", asked=q) for q in questions}
        routed = [question for question in pending if self.directory.is_named_in(question)]
        pending |= {answer.question: answer for answer in self._interpreter.interpret(routed)}
        limits = {Route.PARENT: parent_tokens, Route.EXPERT: self.directory.answer_tokens}
        for route, limit in limits.items():
            on_route = [answer for answer in pending.values() if answer.route == route.name.lower()]
            replies = self.reply(route, [answer.asked for answer in on_route], limit)
            for answer, reply in zip(on_route, replies, strict=True):
                tokens = answer.tokens + reply.tokens
                pending[answer.question] = replace(answer, text=reply.text, tokens=tokens)
        return [pending[question] for question in questions]

    def reply(self, route: Route, questions: Sequence[str], limit: int) -> list[Answer]:
        """Generate up to `limit` tokens on one route, with no routing or interpretation."""
        chat, distinct = self.chats[route.model], [*dict.fromkeys(questions)]
        prompts = chat.prompts([[("user", question)] for question in distinct])
        generations = [decoding.FreeGeneration(prompt, limit, chat.end) for prompt in prompts]
        decoding.generate(self.network, route, generations)
        generated = {
            q: tuple(generation.generated)
            for q, generation in zip(distinct, generations, strict=True)
        }
        return [
            Answer(q, route.name.lower(), chat.decode(generated[q]), q, tokens=generated[q])
            for q in questions
        ]

    def losses(self, conversations: pd.DataFrame) -> list[float]:
        """The parent's mean loss on the last reply of each conversation."""
        documents = self.chats["parent"].documents(conversations)
        return decoding.losses(self.network, Route.PARENT, documents)
