"""Answering questions: each is routed, interpreted, checked, rewritten and then answered."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from common.study import UsageError
from peer_experts.data.lessons import trained_wording
from peer_experts.llama.chat import Chat
from peer_experts.serving import decoding, interpretation
from peer_experts.serving.answer import NOT_LEARNED, NOT_LISTED, Answer
from peer_experts.serving.directory import Directory
from peer_experts.serving.grammar import GuidedGeneration, spans
from peer_experts.serving.shard import Network, Route

MAX_CHARACTERS = 4_000  # of a question
PARENT_TOKENS = 128  # the longest answer of the parent


def other_field(fields: Sequence[str]) -> str:
    """The field that a guided interpreter gives when the directory has none that fits."""
    return "other" if "other" not in map(str.casefold, fields) else "none of these"


class Answerer:
    """Answers with a graph's models, whether `network` is one process or four owners."""

    def __init__(self, network: Network, chats: Mapping[str, Chat], directory: Directory) -> None:
        self.network, self.chats, self.directory = network, chats, directory

    def answer(self, questions: Sequence[str], parent_tokens: int = PARENT_TOKENS) -> list[Answer]:
        for question in questions:
            if not question.strip() or len(question) > MAX_CHARACTERS:
                raise UsageError(
                    f"A question needs 1 to {MAX_CHARACTERS:,} characters, and one has "
                    f"{len(question.strip()):,}."
                )
        routed = [question for question in questions if self.directory.is_named_in(question)]
        pending = {q: Answer(q, "parent", "", asked=q) for q in questions}
        pending |= {answer.question: answer for answer in self._interpret([*dict.fromkeys(routed)])}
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

    def _interpret(self, questions: Sequence[str]) -> list[Answer]:
        """Run the interpreter. Each result is declined, or holds what to ask the expert."""
        directory = self.directory
        model, _, instruction = directory.setting.partition("/")
        route = Route.INTERPRETER if model == "original" else Route.PARENT
        chat, repeated = self.chats[route.model], instruction == "repeated"
        prompts = chat.prompts(
            [interpretation.conversation(directory.reading, q, repeated) for q in questions]
        )
        generations = [
            self._generation(chat, *pair) for pair in zip(prompts, questions, strict=True)
        ]
        decoding.generate(self.network, route, generations)
        return [
            self._rewrite_or_decline(
                question, chat.decode(generation.generated), tuple(generation.generated)
            )
            for question, generation in zip(questions, generations, strict=True)
        ]

    def _generation(self, chat: Chat, prompt: list[int], question: str) -> decoding.Generation:
        directory = self.directory
        if not directory.reading.guided:
            return decoding.FreeGeneration(prompt, interpretation.MAX_TOKENS, chat.end)
        # A name may be longer than a span, or in a script that does not set words apart.
        listed = [name for name in directory.people_in(question) if name in question]
        names = [*spans(question), *listed] or [question]
        fields = [*directory.fields, other_field(directory.fields)]
        return GuidedGeneration(prompt, chat, names, fields)

    def _rewrite_or_decline(self, question: str, output: str, tokens: tuple[int, ...]) -> Answer:
        directory = self.directory
        name, field, fault = interpretation.checked(output, question, directory.fields)
        answer = Answer(question, "expert", "", question, output, name, field, fault, tokens)
        if directory.reading.guided:
            person = None if fault else directory.person(name, question)
            declined = replace(answer, route="declined", asked="", name=person or name)
            if person is None or field not in directory.roster[person]:
                return replace(declined, text=NOT_LISTED)
            if (person, field) in directory.unlearned:
                return replace(declined, text=NOT_LEARNED)
            name = person
        if fault:
            return answer
        return replace(answer, name=name, asked=trained_wording(directory.name, name, field))
