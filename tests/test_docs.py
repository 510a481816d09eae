"""Each command in the docs, as it is written there, on configs that are cut to a tiny scale."""

import importlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from omegaconf import OmegaConf

from common import cli
from common.experiment import composer
from peer_experts import cli as experts_cli
from tests.lab import TINY_OPM, TINY_OWNER_FIELD, forget_code
from tests.tiny_scan import write_scan

CHECKOUT = composer.CONFIGS.parent
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]
TINY = {
    "opm/quick": TINY_OPM,
    "opm/paper": (*TINY_OPM, "model.width=16", "model.feed_forward=16", "model.hidden=16"),
    "transfer_placebo/power": ("trainer.max_steps=2",),
    "owner_field/paper": TINY_OWNER_FIELD,
}
FEWER = {"range(20)": "0", "1,2,3": "1", "8,16,32,64": "8,64"}
# These need a cluster, GPUs or a W&B server. The tests named here run them on stand-ins.
ELSEWHERE = {
    "hydra/launcher=slurm": "test_the_usual_options_reach_sbatch",
    "devices=[0,2]": "test_a_slot_is_leased_by_its_cards_uuid",
    "torchrun ": "test_under_torchrun_each_owner_needs_only_its_own_shard",
    "wandb sync": "test_offline_runs_arrive_once_by_either_way_and_under_an_added_entity",
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands(page):
    """Those in its text and tables, unless they hold a placeholder; then those in its blocks."""
    inline = re.findall(
        r"`((?:withheld \w+ \w+=|withheld (?:list|clean|paper)|make )[^`]*)`", page.read_text()
    )
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [*dict.fromkeys(line for line in [*inline, *lines] if "<" not in line)]


@pytest.fixture
def shell(tmp_path, monkeypatch, llama):
    conf = tmp_path / "conf"
    shutil.copytree(composer.CONFIGS, conf)
    for name, overrides in TINY.items():
        path = conf / "experiment" / f"{name}.yaml"
        values = OmegaConf.load(path)
        for override in overrides:
            key, _, value = override.partition("=")
            OmegaConf.update(values, key, yaml.safe_load(value.replace(":", ": ")))
        for grid in values.grid:
            grid.seed = 0
        if name.startswith("opm"):
            values.grid[0].condition = "opm_shared,domain_generalist"
            values.plan.interpolation_peers = []
        path.write_text(f"# @package _global_\n{OmegaConf.to_yaml(values)}")
    (conf / "paper" / "laptop.yaml").write_text(
        "title: T\nexperiments: {opm/quick: []}\nclaims: []"
    )
    monkeypatch.setattr(composer, "CONFIGS", conf)
    shutil.copytree(CHECKOUT / "examples", tmp_path / "examples")
    (tmp_path / "facts.csv").write_text("name,City,Job\nAda Okoye,Riga,cook\n王小明,Oslo,pilot\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    yield Shell(monkeypatch, llama)
    forget_code()


class Shell:
    """Runs our commands in this process, which spares each the import of torch."""

    def __init__(self, monkeypatch, llama):
        self.monkeypatch, self.llama = monkeypatch, llama

    def __call__(self, line):
        line = line.replace("~", os.environ["HOME"]).replace("$PWD", os.getcwd())
        for part in line.split("&&"):
            words = shlex.split(part.replace("/shared/withheld", "outputs"), comments=True)
            while words and (words[0] == "export" or "=" in words[0]):
                if (setting := words.pop(0)).startswith("PYTHONPATH="):
                    self.monkeypatch.syspath_prepend(setting.partition("=")[2])
            if words:
                getattr(self, words[0].replace("-", "_"))(*words[1:])

    def withheld(self, verb, *line):
        for many, few in FEWER.items():
            line = [word.replace(many, few) for word in line]
        if verb in ("run", "paper") and not any("launcher" in word for word in line):
            line.insert(0, "hydra/launcher=basic")
        assert cli.main([verb, *line]) == 0

    def peer_experts(self, verb, *line):
        small = [f"--interpreter={self.llama}", f"--parent={self.llama}", "--updates=1"]
        assert experts_cli.main([verb, *line, *small * (verb == "teach")]) == 0

    def make(self, *line):
        """Its recipe exists. `test_experiments` runs each table's."""
        recipe = subprocess.check_output(["make", "--dry-run", *line], cwd=CHECKOUT, text=True)
        if ours := re.search(r"bin/withheld ((?:paper|dashboard).*)", recipe):
            self.withheld(*shlex.split(ours[1]))

    def cp(self, _, source, target):
        shutil.copytree(Path(os.environ["HOME"], source), target)

    def git(self, *line):
        """A grammar of our own stands in for SCAN, and the example's plans are cut to fit it."""
        assert line == ("clone", "https://github.com/brendenlake/SCAN")
        write_scan(Path("SCAN"))
        for plan in Path("conf/experiment/scan").iterdir():
            plan.write_text(re.sub(r"(?<=max_steps: )\d+|range\(5\)", "2", plan.read_text()))

    def cd(self, folder):
        os.chdir(folder)


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if commands(p)], ids=lambda page: page.stem)
def test_the_commands_of_each_page_run(shell, page):
    for rule in blocks(page, "yaml"):
        Path("mine/rule").mkdir(parents=True)
        Path("mine/rule/city.yaml").write_text(rule)
    for line in commands(page):
        print(f"$ {line}")
        if not any(mark in line for mark in ELSEWHERE):
            shell(line)
    notebook = {"__name__": "__main__"}
    for program in blocks(page, "python"):
        exec(program, notebook)


@pytest.mark.parametrize("name", ["study", "fit", "results"])
def test_the_reference_page_has_every_public_name(name):
    page = (CHECKOUT / "docs/reference.md").read_text()
    section = page.split(f"## `common.{name}`")[1].split("\n## ")[0]
    firsts = " ".join(row.split("|")[1] for row in section.splitlines() if row.startswith("| `"))
    assert {*re.findall(r"`(\w+)", firsts)} == {*importlib.import_module(f"common.{name}").__all__}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_each_link_leads_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_generated_figures_are_those_of_the_recorded_results():
    assert any("[[[cog" in page.read_text() for page in PAGES)
    options = ["--check", "--diff", "-P", "-I", "docs", "-p", "import recorded"]
    subprocess.run([sys.executable, "-m", "cogapp", *options, *PAGES], cwd=CHECKOUT, check=True)


def test_each_command_that_needs_other_machines_has_a_test_on_stand_ins():
    tests = "".join(path.read_text() for path in CHECKOUT.glob("tests/*/test_*.py"))
    lines = "\n".join(line for page in PAGES for line in commands(page))
    for mark, name in ELSEWHERE.items():
        assert mark in lines
        assert f"def {name}(" in tests
