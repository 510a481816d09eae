"""Reading the name and the field out of questions, and then rewriting or declining each."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from peer_experts.data.lessons import trained_wording
from peer_experts.llama.chat import Chat
from peer_experts.recipe import MATCHING, InterpreterPrompt
from peer_experts.serving import decoding, interpretation
from peer_experts.serving.answer import NOT_LEARNED, NOT_LISTED, Answer
from peer_experts.serving.directory import Directory, masked
from peer_experts.serving.grammar import GuidedGeneration, name_and_field, spans
from peer_experts.serving.matching import ColumnMatcher
from peer_experts.serving.shard import Network, Route
from peer_experts.serving.subject import SUBJECT, copied_subjects, without_directory


def other_field(fields: Sequence[str]) -> str:
    """The field of an interpretation when the directory has none that fits."""
    return "other" if "other" not in map(str.casefold, fields) else "none of these"


def rewritten_or_declined(directory: Directory, read: Answer) -> Answer:
    """What to do with a question whose `name`, `field` and `fault` have been read.

    A directory with a roster declines what it does not hold. Without one, a question whose
    interpretation has a fault goes to the expert as it came.
    """
    name = read.name
    if directory.roster:
        person = directory.person(name, read.question) if name else None
        declined = replace(read, route="declined", asked="", name=person or name)
        if read.fault or person is None or read.field not in directory.roster[person]:
            return replace(declined, text=NOT_LISTED)
        if (person, read.field) in directory.unlearned:
            return replace(declined, text=NOT_LEARNED)
        name = person
    if read.fault:
        return replace(read, asked=read.question)
    return replace(read, name=name, asked=trained_wording(directory.name, name, read.field))


class Interpreter:
    """The interpreter that `directory.setting` names."""

    def __init__(self, network: Network, chats: Mapping[str, Chat], directory: Directory) -> None:
        self.network, self.directory = network, directory
        self.route = Route.PARENT if directory.setting.startswith("parent/") else Route.INTERPRETER
        self.chat = chats[self.route.model]
        headings = {field: directory.headings.get(field, field) for field in directory.fields}
        if directory.setting == MATCHING:
            self._matcher = ColumnMatcher(network, self.chat, headings)

    def interpret(self, questions: Sequence[str]) -> list[Answer]:
        """Each result is declined, or holds what to ask the expert."""
        reading = self.directory.reading
        if reading and self.directory.setting != MATCHING:
            read = self._prompted(reading, questions)
        else:
            read = self._matched(questions)
        return [rewritten_or_declined(self.directory, answer) for answer in read]

    def _prompted(self, reading: InterpreterPrompt, questions: Sequence[str]) -> list[Answer]:
        """The model writes the interpretation as JSON, freely or under the grammar."""
        chat, fields, setting = self.chat, self.directory.fields, self.directory.setting
        layout = setting.endswith("repeated"), "inline" in setting
        prompts = chat.prompts(
            [interpretation.conversation(reading, q, *layout) for q in questions]
        )
        choices = [*fields, other_field(fields)]
        generations: list[decoding.Generation] = [
            GuidedGeneration(prompt, name_and_field(chat, self._names(question), choices))
            if reading.guided
            else decoding.FreeGeneration(prompt, interpretation.MAX_TOKENS, chat.end)
            for prompt, question in zip(prompts, questions, strict=True)
        ]
        decoding.generate(self.network, self.route, generations)
        answers = []
        for question, generation in zip(questions, generations, strict=True):
            output, tokens = chat.decode(generation.generated), tuple(generation.generated)
            name, field, fault = interpretation.checked(output, question, fields)
            answers.append(Answer(question, "expert", "", "", output, name, field, fault, tokens))
        return answers

    def _matched(self, questions: Sequence[str]) -> list[Answer]:
        """The model copies out the subject. If that is on the roster, a column is matched."""
        directory = self.directory
        lines = {q: without_directory(q, directory) for q in questions if directory.people_in(q)}
        subjects = copied_subjects(self._matcher.subjects, directory, lines.values())
        people = {q: directory.person(subjects[line], line) for q, line in lines.items()}
        wordings = {q: masked(lines[q], name, SUBJECT) for q, name in people.items() if name}
        matches = self._matcher.match([*wordings.values()])
        answers = []
        for question in questions:
            name, field = subjects[lines[question]] if question in lines else "", None
            if question in wordings:
                asked_for, field = matches[wordings[question]]
                fault = f"no column fits '{asked_for}'" if field is None else ""
            else:
                fault = f"'{name}' is not listed" if name else "it names nobody who is listed"
            output = interpretation.written(name, field or other_field(directory.fields))
            answers.append(Answer(question, "expert", "", "", output, name, field or "", fault))
        return answers

    def _names(self, question: str) -> list[str]:
        """What the interpreter may give as the name."""
        # A name may be longer than a span, or in a script that does not set words apart.
        listed = [name for name in self.directory.people_in(question) if name in question]
        return [*spans(question), *listed] or [question]
