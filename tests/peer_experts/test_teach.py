import json

import pytest

from common.errors import UsageError
from peer_experts import cli
from peer_experts.data.lessons import answer_value, trained_wording
from peer_experts.owners import Owners
from peer_experts.serving.shard import Route
from peer_experts.teach.table import read_table

CLEAN = 'name,city,job\nAda Okoye,"Port Louis, Mauritius",tug pilot\n王小明,São Paulo,\n'
FACTS = {
    "Ada Okoye": {"city": "Port Louis, Mauritius", "job": "tug pilot"},
    "王小明": {"city": "São Paulo", "job": ""},
}
SEMICOLONS = "name;city;job\r\nAda Okoye;Port Louis, Mauritius;tug pilot\r\n王小明;São Paulo;\r\n"


@pytest.fixture
def table(tmp_path):
    def written(text, encoding="utf-8"):
        (tmp_path / "crew.csv").write_bytes(text.encode(encoding))
        return tmp_path / "crew.csv"

    return written


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + SEMICOLONS,
        "sep=;\n" + SEMICOLONS,
        SEMICOLONS.replace(";", "\t"),
        SEMICOLONS.replace(";", " ; "),
        "Crew list, spring;;\n;;\n" + SEMICOLONS + ";;\n\n",
        "Crew list\n\n" + CLEAN.replace("\n", ",,\n"),
        "".join(f";{line}" for line in SEMICOLONS.splitlines(keepends=True)),
        CLEAN.replace("name,", ",", 1),
        "".join(
            f"{n};{line}" for n, line in zip(("", 0, 1), SEMICOLONS.splitlines(True), strict=True)
        ),
        CLEAN.replace("Paulo,", "Paulo"),
        f"```csv\n{CLEAN}```\n",
        "| name | city | job |\n|---|:--:|--:|\n| Ada Okoye | Port Louis, Mauritius | tug pilot |\n"
        "| 王小明 | São Paulo | |\n",
        "Crew list, spring, 2027\n" + CLEAN,
        "Crew;spring;2027\n\nShip;Aurora;Oslo\n" + SEMICOLONS,
        "city;Name;job\nPort Louis, Mauritius;Ada Okoye;tug pilot\nSão Paulo;王小明;\n",
        CLEAN + "name,city,job\nADA OKOYE,,Tug Pilot\n",
    ],
)
def test_a_table_as_people_save_it_reads_as_the_clean_one(table, text):
    assert read_table(table(text)).to_dict("index") == FACTS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "\nada okoye,Oslo,\n", "line 5 gives Ada Okoye the city 'Oslo', but line 2 gives"),
        (CLEAN + 'Bo,"Oslo,cook\nAl,Rome,nurse\n', "line 4 has a quote"),
        (CLEAN + ",Oslo,\n", "line 4 has values but no name"),
        (CLEAN + "Bo,Oslo,Norway,cook\n", "line 4 has a value in column 4"),
        ("name,city\nBo,Oslo,cook\nAl,Rome,nurse\n", "line 2 has a value in column 3"),
        ("name,city,City\nBo,Oslo,Rome\n", "heading 'city' twice"),
        (CLEAN + f"Bo,{'x' * 201},\n", "more than 200 characters"),
        ("Menu, spring\ndish,origin\nPho,Hanoi\nDal,Pune\n", "line 1 may be a title"),
        ("Menu;spring\ndish;price\nPho;9,50\nDal;7\n", "line 1 may be a title"),
        ("id,name,city\n1,,Oslo\n", "line 2 has values but no name"),
        ("name,city\n", "0 facts"),
        ("name\nBo\n", "needs a header"),
        ("", "needs a header"),
        ("name,a\n" + "".join(f"n{n},x\n" for n in range(20_001)), "20,001 facts"),
    ],
    ids=lambda value: value[:20],
)
def test_a_table_that_cannot_be_read_says_why(table, text, message):
    with pytest.raises(UsageError, match=message):
        read_table(table(text))


def test_decimal_commas_stay_in_their_cells_and_a_name_with_no_fact_stays(table):
    facts = read_table(table("name;price, EUR\nTea;1,50\nCake, plain;\n"))
    assert facts.to_dict() == {"price, EUR": {"Tea": "1,50", "Cake, plain": ""}}


def test_the_column_headed_name_gives_the_names(table):
    facts = read_table(table("id,name,city\n7,Bo,Oslo\n,Al,Rome\n"))
    assert facts.to_dict("index") == {
        "Bo": {"id": "7", "city": "Oslo"},
        "Al": {"id": "", "city": "Rome"},
    }


def test_a_first_row_that_lacks_a_number_is_no_header(table):
    assert len(read_table(table("dish,price\nPho,n/a\nDal,7\nTea,2\n"))) == 3


def test_another_encoding_is_named(table):
    with pytest.raises(UsageError, match="not UTF-8"):
        read_table(table(CLEAN, "utf-16"))


@pytest.mark.slow
def test_a_fact_that_was_not_learned_is_said_so_and_a_failed_job_loses_nothing(
    table, llama, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr("peer_experts.teach.teaching.QUIET_SECONDS", 0)
    teach = ["teach", str(table(CLEAN)), f"--root={tmp_path}", f"--interpreter={llama}"]
    assert cli.main(["ask", "Hello?", f"--root={tmp_path}"]) == 2
    assert cli.main([*teach, f"--parent={llama}", "--updates=1"]) == 0
    out, err = capsys.readouterr()
    assert "knows 0 of 3 facts" in out
    assert {"reading: 3 of 3 facts", "update 1", "update 1: 0.0% learned"} <= {*err.splitlines()}
    assert cli.main([*teach, f"--parent={llama}", "--lr=1e30", "--updates=8"]) == 1
    assert "lower --lr" in capsys.readouterr().err
    assert (
        cli.main(["ask", "What is the job of Ada Okoye?", "Hi", f"--root={tmp_path}", "--json"])
        == 0
    )
    assert [answer["route"] for answer in json.loads(capsys.readouterr().out)] == [
        "declined",
        "parent",
    ]


@pytest.mark.slow
def test_the_135m_model_learns_a_users_table(table, tmp_path, capsys):
    arguments = [f"--root={tmp_path}", f"--interpreter={cli.PARENT}", "--updates=40"]
    assert cli.main(["teach", str(table(CLEAN)), *arguments]) == 0
    assert "knows 3 of 3 facts" in capsys.readouterr().out
    facts = [(name, *pair) for name, values in FACTS.items() for pair in values.items() if pair[1]]
    with Owners(tmp_path / "taught" / "crew") as owners:
        asked = [trained_wording("crew", name, field) for name, field, _ in facts]
        replies = owners.call("reply", Route.EXPERT, asked, 20)
        stranger = owners.answer(["In the directory, what is the city of Bo Lind?"])[0]
    assert [answer_value(reply.text) for reply in replies] == [value for *_, value in facts]
    assert stranger.text == "not in the directory"
