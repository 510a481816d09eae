"""Whom a question is about: what may be copied out as its subject, and who else it may mean."""

import re
from collections.abc import Iterable

from peer_experts.serving.directory import Directory, folded
from peer_experts.serving.few_shot import FewShot
from peer_experts.serving.grammar import spans

SUBJECT = "X"  # stands for the name, which therefore cannot sway the choice of column
EXAMPLES = (
    ("How tall is Tomas Reyl?", "Tomas Reyl"),
    ("who is the architect of brightwater mill", "brightwater mill"),
    ("Who is Suki Valen's sister married to?", "Suki Valen's sister"),
    ("Look in the Fernhill directory. Zephyr 4 Mini weight?", "Zephyr 4 Mini"),
    ("who built the ship grey heron", "grey heron"),
    ("what is ines darrow's shoe size", "ines darrow"),
    ("marlow bridge max load", "marlow bridge"),
    ("How heavy is the engine of Kestrel?", "the engine of Kestrel"),
    ("Bram asks which university Lev Amaro went to.", "Lev Amaro"),
    ("When was invoice K-220 paid?", "K-220"),
    ("pia lunde age", "pia lunde"),
    ("how deep is the lake of orsa", "orsa"),
    ("What is the age of Mae Torvik's coach?", "Mae Torvik's coach"),
    ("juniper wingspan approx", "juniper"),
    ("what is the name of Uri Sandoval's horse", "Uri Sandoval"),
    ("Who sponsors the team Red Comets II?", "Red Comets II"),
)
_RELATIONS = "|".join(
    """wife husband spouse partner girlfriend boyfriend mother(?!.tongue) father mum mom dad parent
    son daughter child children brother sister sibling grandmother grandfather grandson
    granddaughter aunt uncle cousin niece nephew friend neighbour neighbor colleague manager boss
    supervisor assistant secretary deputy employer owner teacher tutor student adviser advisor
    mentor coach captain doctor lawyer agent author writer translator editor director producer
    composer singer actor founder creator inventor designer architect mayor president leader ceo
    predecessor successor sequel prequel remake""".split()  # noqa: SIM905
)
_POINTER = (
    "(?:according to|from|(?:it is |it should be |look )?in|(?:please )?(?:check|consult|see|use)"
    "|i am reading|a question for)"
)
_RELATED = re.compile(
    rf"\b{SUBJECT}'s (?:\w+ )?({_RELATIONS})s?\b|\b({_RELATIONS})s? (?:of|to) {SUBJECT}\b"
)


def relation_in(wording: str) -> str | None:
    """The word for someone else whom the wording names through its subject: "X's wife".

    The model tends to drop such a word, and would give X's own birthplace for that of X's wife.
    """
    found = _RELATED.search(wording)
    return found and (found[1] or found[2])


def without_directory(question: str, directory: Directory) -> str:
    """The question on one line, less its words about where to look: "Check the crew directory."

    The model would read those as a part of the name or of the property.
    """
    line, name = " ".join(question.split()), re.escape(directory.name)
    phrase = rf"\b{_POINTER} the {name} directory\b(?!['\u2019]| of\b)"
    # A whole clause goes with its last mark. The end of a clause leaves that mark behind.
    pattern = rf"(?:^|(?<=[.?!] )){phrase}[,.:]?|\s?{phrase}(?:\.$)?"
    shorter = " ".join(re.sub(pattern, "", line, flags=re.IGNORECASE).split())
    return shorter if directory.people_in(shorter) == directory.people_in(line) else line


def without_kind(span: str, listed: Iterable[str]) -> str:
    """The listed name, if only words in lower case come before it in `span`: "the sample B7".

    Other words that a span adds to a name may make another name, as in "Portal 2" or "new leeds".
    """
    for name in listed:
        before = span.removesuffix(f" {name}")
        if before != span and name[0].isupper() and before.islower() and not before.endswith(" of"):
            return name
    return span


def copied_subjects(prompt: FewShot, directory: Directory, lines: Iterable[str]) -> dict[str, str]:
    """What the model copies out of each one-line question, under the `prompt` of `EXAMPLES`."""
    listed = {line: directory.people_in(line) for line in lines}
    choices = {}
    own_words = {*folded(f"{directory.name} directory").split()}
    for line, names in listed.items():
        # The model would take all of a fragment, such as "leeds altitude", for a name.
        parts = [span for span in spans(line) if span != line.rstrip("?. ")]
        # It would take the directory's own name for the subject too.
        others = own_words.difference(*(folded(name).split() for name in names))
        parts = [span for span in parts if others.isdisjoint(folded(span).split())]
        # A name may be longer than a span, or in a script that does not set words apart.
        choices[line] = [*parts, *(name for name in names if name in line)] or [line]
    return {line: without_kind(span, listed[line]) for line, span in prompt.choose(choices).items()}
