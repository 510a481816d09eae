"""Route, interpret, check, rewrite, answer."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from common.study import UsageError
from peer_experts import decoding, interpretation
from peer_experts.answer import NOT_LEARNED, NOT_LISTED, Answer
from peer_experts.chat import Chat
from peer_experts.directory import Directory
from peer_experts.grammar import GuidedWriter, spans
from peer_experts.lessons import trained_wording
from peer_experts.share import Network, Route

MAX_CHARACTERS = 4_000  # of a question
PARENT_TOKENS = 128


def no_field(fields: Sequence[str]) -> str:
    """What a guided interpreter writes for a field that the directory lacks."""
    return "other" if "other" not in map(str.casefold, fields) else "none of these"


class Answerer:
    def __init__(self, network: Network, chats: Mapping[str, Chat], directory: Directory) -> None:
        self.network, self.chats, self.directory = network, chats, directory

    def answer(self, questions: Sequence[str], parent_tokens: int = PARENT_TOKENS) -> list[Answer]:
        for question in questions:
            if not question.strip() or len(question) > MAX_CHARACTERS:
                raise UsageError(
                    f"A question needs 1 to {MAX_CHARACTERS:,} characters, and one has "
                    f"{len(question.strip()):,}."
                )
        routed = [question for question in questions if self.directory.concerns(question)]
        pending = {q: Answer(q, "parent", "", asked=q) for q in questions}
        pending |= {each.question: each for each in self._interpreted([*dict.fromkeys(routed)])}
        limits = {Route.PARENT: parent_tokens, Route.EXPERT: self.directory.answer_tokens}
        for route, limit in limits.items():
            own = [each for each in pending.values() if each.route == route.name.lower()]
            replies = self.reply(route, [each.asked for each in own], limit)
            for each, reply in zip(own, replies, strict=True):
                tokens = each.tokens + reply.tokens
                pending[each.question] = replace(each, text=reply.text, tokens=tokens)
        return [pending[question] for question in questions]

    def reply(self, route: Route, questions: Sequence[str], limit: int) -> list[Answer]:
        """What one route says to the questions as they are."""
        chat, distinct = self.chats[route.model], [*dict.fromkeys(questions)]
        prompts = chat.prompts([[("user", question)] for question in distinct])
        writers = [decoding.FreeWriter(prompt, limit, chat.end) for prompt in prompts]
        decoding.write(self.network, route, writers)
        written = {q: tuple(writer.written) for q, writer in zip(distinct, writers, strict=True)}
        return [
            Answer(q, route.name.lower(), chat.decode(written[q]), q, tokens=written[q])
            for q in questions
        ]

    def losses(self, conversations: pd.DataFrame) -> list[float]:
        documents = self.chats["parent"].documents(conversations)
        return decoding.losses(self.network, Route.PARENT, documents)

    def _interpreted(self, questions: Sequence[str]) -> list[Answer]:
        directory = self.directory
        model, _, instruction = directory.setting.partition("/")
        route = Route.INTERPRETER if model == "original" else Route.PARENT
        chat, repeated = self.chats[route.model], instruction == "repeated"
        prompts = chat.prompts(
            [interpretation.conversation(directory.reading, q, repeated) for q in questions]
        )
        writers = [self._writer(chat, *pair) for pair in zip(prompts, questions, strict=True)]
        decoding.write(self.network, route, writers)
        return [
            self._decided(question, chat.decode(writer.written), tuple(writer.written))
            for question, writer in zip(questions, writers, strict=True)
        ]

    def _writer(self, chat: Chat, prompt: list[int], question: str) -> decoding.Writer:
        directory = self.directory
        if not directory.reading.guided:
            return decoding.FreeWriter(prompt, interpretation.MAX_TOKENS, chat.end)
        # A name may be longer than a span, or in a script that does not set words apart.
        listed = [name for name in directory.people_in(question) if name in question]
        names = [*spans(question), *listed] or [question]
        return GuidedWriter(prompt, chat, names, [*directory.fields, no_field(directory.fields)])

    def _decided(self, question: str, output: str, tokens: tuple[int, ...]) -> Answer:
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
