"""The matching interpreter, which finds a question's column from the table's headings alone.

The model is never shown the list of columns, since it then picks one whether or not it fits. It
names the property in its own words, and its likelihoods say whether a heading means the same:

    "which town did orla pellam die in"  →  X = orla pellam  →  "death place"  →  place of death

Each column is judged by itself, so a table's other columns cannot make a wrong one fit.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from peer_experts.llama.chat import Chat
from peer_experts.serving.few_shot import FewShot
from peer_experts.serving.shard import Network
from peer_experts.serving.subject import EXAMPLES, SUBJECT, relation_in

PROPERTY_TOKENS, QUESTION_TOKENS = 8, 14  # the most that the model may write of each

# The log odds that a column fits are BIAS plus these weights times the terms of `fits`. They are
# from a logistic regression on development questions; docs/peer_experts_ask.md says which.
BIAS, HEADING_WEIGHT, QUESTION_WEIGHT, PROPERTY_WEIGHT = 4.45, 0.72, 0.17, 0.18
ACCEPTED = 0.0  # the least log odds at which a column is used
HOPELESS = -9.0  # A heading whose first term is below this is dropped without the other two.

PROPERTIES = (
    ("how tall is X", "height"),
    ("who is X married to", "spouse"),
    ("what is X made out of", "material"),
    ("what county was X discovered", "place of discovery"),
    ("which university did X go to", "alma mater"),
    ("X weighs how much", "weight"),
    ("is X red or blue", "colour"),
    ("in which harbour was the ship X built", "place of construction"),
    ("when did X get married", "wedding date"),
    ("who is X's sister married to", "sister's spouse"),
    ("what does X feed on", "diet"),
    ("which famous architect desinged X", "architect"),
    ("name the political party that X belongs to", "political party"),
    ("why was X cancelled", "reason for cancellation"),
    ("X top speed", "top speed"),
    ("what european sea does X flow into", "river mouth"),
    ("what is the age of X's coach", "coach's age"),
    ("what town in bavaria did X marry in", "place of marriage"),
    ("how heavy is the engine of X", "engine's weight"),
    ("where was X laid to rest", "burial place"),
)


class Column(NamedTuple):
    """What the model makes of a heading."""

    words: str  # the heading as plain words: `dateOfBirth` gives "date of birth"
    synonym: str  # the model's name for the property in "what is the <words> of X"
    question: str  # how the model would ask for it
    best: float  # the log-likelihood of the model's own name for that question's property


class Match(NamedTuple):
    property: str  # in the model's own words
    field: str | None  # None if no column fits


def plain_words(heading: str) -> str:
    return " ".join(re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", heading).lower().split())


def heading_words(headings: Mapping[str, str]) -> dict[str, str]:
    """Each heading as plain words, less a unit such as "(cm)" unless that sets two apart."""
    whole = {field: plain_words(heading) for field, heading in headings.items()}
    short = {field: re.sub(r" ?[(\[].{1,3}[)\]]$", "", words) for field, words in whole.items()}
    counts = Counter(short.values())
    return {f: words if words and counts[words] == 1 else whole[f] for f, words in short.items()}


class ColumnMatcher:
    """Creating one runs its prompts and reads the headings, so that no question waits for that.

    `headings` gives each field's heading. Questions hold `SUBJECT` and are otherwise lower case.
    """

    def __init__(self, network: Network, chat: Chat, headings: Mapping[str, str]) -> None:
        self.subjects = FewShot(
            network,
            chat,
            "Copy from each question the name of the person or thing whose property it asks for.",
            ("Question", "About"),
            EXAMPLES,
        )
        self._naming = naming = FewShot(
            network,
            chat,
            "Each question asks for one property of X. Name that property, as the heading of a "
            "table's column.",
            ("Question", "Property"),
            PROPERTIES,
        )
        self._asking = FewShot(
            network,
            chat,
            "Write a question that asks for each property of X.",
            ("Property", "Question"),
            [pair[::-1] for pair in PROPERTIES],
        )
        words = heading_words(headings)
        typical = self._asking.complete(words.values(), QUESTION_TOKENS)
        literal = {heading: f"what is the {heading} of {SUBJECT}" for heading in words.values()}
        named = self.properties([*typical.values(), *literal.values()])
        best = naming.log_likelihoods((question, named[question]) for question in typical.values())
        self.columns = {
            field: Column(w, named[literal[w]], typical[w], best[typical[w], named[typical[w]]])
            for field, w in words.items()
        }

    def properties(self, questions: Iterable[str]) -> dict[str, str]:
        """The property that each question asks for, in the model's own words."""
        return self._naming.complete(questions, PROPERTY_TOKENS)

    def match(self, questions: Sequence[str]) -> dict[str, Match]:
        """A question that names X's wife can only be for a column that is about her."""
        matches = self._match(questions)
        doubtful = {
            q: relation
            for q, (_, field) in matches.items()
            if field and (relation := relation_in(q)) and relation not in self.columns[field].words
        }
        who = {q: f"who is {SUBJECT}'s {relation}" for q, relation in doubtful.items()}
        named_in = self._match([*who.values()])
        for q, relation in doubtful.items():
            name, field = matches[q]
            if named_in[who[q]].field != field:
                matches[q] = Match(name if relation in name else f"{relation}'s {name}", None)
        return matches

    def _match(self, questions: Sequence[str]) -> dict[str, Match]:
        properties = self.properties(questions)
        named = {q: self.named_by(name, self.columns) for q, name in properties.items()}
        fits = self.fits({q: name for q, name in properties.items() if named[q] is None})
        return {
            q: Match(name, best_fit(fits[q]) if q in fits else named[q])
            for q, name in properties.items()
        }

    def named_by(self, name: str, fields: Iterable[str]) -> str | None:
        """The one field among `fields` whose heading or synonym is `name`. It needs no scoring."""
        same = [f for f in fields if name in (self.columns[f].words, self.columns[f].synonym)]
        return same[0] if len(same) == 1 else None

    def fits(self, properties: Mapping[str, str]) -> dict[str, dict[str, float]]:
        """For each question and its own property, the log odds of each column that may fit.

        There are three terms, each a difference of log-likelihoods:
        1. the heading (or its synonym) as the question's property, against the model's own name;
        2. the question given the heading, against the question given nothing;
        3. the model's own name as the property of the heading's typical question, against the best.
        """
        names = [name for c in self.columns.values() for name in (c.words, c.synonym)]
        named = self._naming.log_likelihoods(
            ((q, name) for q, own in properties.items() for name in (own, *names)), with_cues=True
        )
        first = {
            (q, field): max(named[q, c.words], named[q, c.synonym]) - named[q, own]
            for q, own in properties.items()
            for field, c in self.columns.items()
        }
        hopeful = [(q, f, self.columns[f]) for (q, f), term in first.items() if term > HOPELESS]
        asked = self._asking.log_likelihoods((c.words, q) for q, _, c in hopeful)
        typical = self._naming.log_likelihoods((c.question, properties[q]) for q, _, c in hopeful)
        fits: dict[str, dict[str, float]] = {question: {} for question in properties}
        for q, field, c in hopeful:
            fits[q][field] = (
                BIAS
                + HEADING_WEIGHT * first[q, field]
                + QUESTION_WEIGHT * (asked[c.words, q] - named[q, None])
                + PROPERTY_WEIGHT * (typical[c.question, properties[q]] - c.best)
            )
        return fits


def best_fit(fits: Mapping[str, float]) -> str | None:
    """The field with the highest log odds, if they are high enough."""
    accepted = [field for field, odds in fits.items() if odds >= ACCEPTED]
    return max(accepted, key=fits.__getitem__, default=None)
