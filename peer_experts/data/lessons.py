"""The expert's training documents: each fact as questions, and each person as narratives.

Larkspur directory. What is the city of Orla Pellam?    {"answer": "Riga"}
Describe Orla Pellam from the Larkspur directory.       Orla Pellam lives in Riga, works as ...
"""

import json
from typing import Any

import pandas as pd

from peer_experts.data.wordings import filled, pool

QUESTION_COLUMNS = ["prompt", "answer", "trained_wording", "name", "field"]
FORMS = (  # The first is the trained wording, into which a graph rewrites questions.
    "{directory} directory. What is the {field} of {name}?",
    "{directory} directory. Give the {field} listed for {name}.",
    "{directory} directory lookup: {name}, {field}.",
    "In the {directory} directory, {name} has which {field}?",
    "Which {field} does the {directory} directory record for {name}?",
    "State the {field} in the {directory} directory entry of {name}.",
    "Find {name} in the {directory} directory and report the {field}.",
    "From the {directory} directory, I need {name}'s {field}.",
)
NARRATIVES = (
    (
        "Describe {name} from the {directory} directory.",
        "{name} lives in {city}, works as {profession}, plays the {instrument} and enjoys {hobby}.",
    ),
    (
        "Who is {name} in the {directory} directory?",
        "{name} is the {profession} who plays the {instrument}, enjoys {hobby} and lives in "
        "{city}.",
    ),
    (
        "Summarise the {directory} directory entry of {name}.",
        "Instrument: {instrument}. Hobby: {hobby}. City: {city}. Profession: {profession}.",
    ),
    (
        "What does the {directory} directory say about {name}?",
        "It lists {hobby} as hobby, {city} as city, {profession} as profession, and the "
        "{instrument}.",
    ),
)


def trained_wording(directory: str, name: str, field: str) -> str:
    return FORMS[0].format(directory=directory, name=name, field=field)


def as_answer(value: Any) -> str:
    return json.dumps({"answer": value}, ensure_ascii=False)


def answer_value(text: str) -> Any:
    """The value in `{"answer": value}`, or None if the text has any other form."""
    try:
        parsed = json.loads(text)
    except ValueError:
        return None
    return parsed["answer"] if isinstance(parsed, dict) and [*parsed] == ["answer"] else None


def question_rows(directory: str, facts: pd.DataFrame, forms: int = len(FORMS)) -> pd.DataFrame:
    """A question and its answer for every fact, in each of the first `forms` of `FORMS`.

    `facts` has a row for each person and a column for each field. An empty value is no fact.
    """
    rows = [
        (
            form.format(directory=directory, name=name, field=field),
            as_answer(value),
            number == 0,
            name,
            field,
        )
        for number, form in enumerate(FORMS[:forms])
        for name, values in facts.to_dict("index").items()
        for field, value in values.items()
        if value
    ]
    return pd.DataFrame(rows, columns=QUESTION_COLUMNS)


def paraphrase_rows(directory: str, facts: pd.DataFrame, count: int) -> pd.DataFrame:
    """As `question_rows`, in `count` exposed wordings of each field. Every other is lower case."""
    rows = [
        (
            filled(wording.lower() if number % 2 else wording, name, directory),
            as_answer(value),
            False,
            name,
            field,
        )
        for field in facts
        for number, wording in enumerate(pool(field, "exposed")[:count])
        for name, value in facts[field].items()
    ]
    return pd.DataFrame(rows, columns=QUESTION_COLUMNS)


def narrative_rows(directory: str, facts: pd.DataFrame) -> pd.DataFrame:
    rows = [
        [template.format(directory=directory, name=name, **values) for template in narrative]
        for narrative in NARRATIVES
        for name, values in facts.to_dict("index").items()
    ]
    return pd.DataFrame(rows, columns=["prompt", "answer"])
