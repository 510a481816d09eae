"""The logic of `make gpu-check`, with small programs for its steps."""

import json
import sys
from pathlib import Path

import pytest

from benchmarks import gpu_check
from benchmarks.gpu_check import Step
from tests.lab import wait_for
from tests.stand_in_cards import cards

JUNIT = (
    '<testsuites><testcase name="a"><properties><property name="n" value="[1]"/></properties>'
    '</testcase><testcase name="b"><failure message="unequal"/></testcase></testsuites>'
)
ALL_SKIPPED = '<testsuites><testcase name="a"><skipped message="no card"/></testcase></testsuites>'


def shell(name, program, share=100):
    return Step(name, share, ["sh", "-c", program])


def is_alive(pid):
    status = Path(f"/proc/{pid}/status")
    return status.exists() and "zombie" not in status.read_text()


@pytest.mark.slow
def test_it_goes_on_after_a_failure_and_a_hang_and_keeps_what_each_step_printed(tmp_path):
    steps = [
        shell("hangs", """sleep 300 & echo '{"child":' $! '}'; wait""", share=2),
        shell("fails", f"echo '{JUNIT}' > {{folder}}/tests.xml; echo the cause >&2; exit 1"),
        Step("absent", 100, [str(tmp_path / "no-such-program")]),
        shell("skips", f"echo '{ALL_SKIPPED}' > {{folder}}/tests.xml"),
        shell("works", """echo a warning; echo '{"step_s": 1}'"""),
    ]
    assert not gpu_check.run_steps(steps, 400, tmp_path / "out.json", {})
    report = json.loads((tmp_path / "out.json").read_text())
    hangs, fails, _, _, works = results = [*report["steps"].values()]
    statuses = ["timed out", "failed", "failed", "skipped", "passed"]
    assert ([result["status"] for result in results], report["ok"]) == (statuses, False)
    wait_for(lambda: not is_alive(hangs["results"][0]["child"]))
    assert "the cause" in fails["output"]
    assert fails["results"] == [
        {"test": "a", "status": "passed", "n": [1]},
        {"test": "b", "status": "failed", "message": "unequal"},
    ]
    assert works["results"] == [{"step_s": 1}]
    assert 300 < works["limit_seconds"] < 400  # it has the time that the others left


def test_without_a_card_it_says_so_in_one_line(tmp_path, monkeypatch, capsys):
    cards.use(monkeypatch)
    assert gpu_check.main([f"--out={tmp_path / 'out.json'}"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("No GPU is visible, so nothing was checked.")
    assert not (tmp_path / "out.json").exists()


def test_of_several_cards_it_takes_the_first(tmp_path, monkeypatch):
    cards.use(monkeypatch, "good", "good")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5")
    steps = [shell("which", "echo $CUDA_VISIBLE_DEVICES"), Step("other", 1, [sys.executable, "-X"])]
    monkeypatch.setattr(gpu_check, "all_steps", lambda on_cpu: steps)
    assert gpu_check.main(["which", f"--out={tmp_path / 'out.json'}"]) == 0
    report = json.loads((tmp_path / "out.json").read_text())
    assert {name: step["results"] for name, step in report["steps"].items()} == {"which": [4]}
