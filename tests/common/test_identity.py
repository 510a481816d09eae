"""A run is stale after each edit that could change its result, and after no other."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from common.errors import Interrupted
from common.experiment.composer import CONFIGS
from common.experiment.library import experiment
from common.launch import worker
from common.store import runs
from tests.lab import IN_PROCESS, SumsLab, finish, forget_code

STAGES, SETTINGS = SumsLab.STAGES, "sums_study/settings.py"


def total(sums, *arguments):
    return sums.train("data.seed=1", *arguments)["metrics"]["total"]


def states(sums, *arguments):
    return sums.states("data.seed=1", *arguments)


def tokens(lab, *arguments):
    """A run keeps its token for as long as it keeps its weights."""
    return [manifest["token"] for manifest in lab.manifests(*arguments)]


def test_a_stage_may_be_annotated_with_names_that_only_a_type_checker_imports(sums):
    sums.edit(STAGES, "def train(recipe, data,", "def train(recipe: NotImported, data,")
    sums.edit(STAGES, "def predict(recipe, data,", "def predict(recipe: NotImported, data,")
    assert total(sums) == 0


@pytest.mark.slow
@pytest.mark.parametrize("place", SumsLab.NUMBERS)
def test_an_edit_anywhere_reaches_the_result_and_undoing_it_brings_the_old_runs_back(sums, place):
    assert total(sums) == 0
    sums.set(place, 7)
    renames = place in ("input", "yaml")
    assert states(sums) == ["pending" if renames else "stale"] * 2
    outcome = sums("run", IN_PROCESS, "data.seed=1", "--json")
    assert json.loads(outcome.out)["metrics"]["total"] == 7
    assert renames or f"since {SumsLab.NUMBERS[place][0]} changed" in outcome.err
    assert ("took about 0:00:0" in outcome.err) == (not renames and place != "predict")
    sums.set(place, 0)
    assert states(sums) == ["done"] * 2


@pytest.mark.slow
def test_what_workers_of_their_own_load_counts_too_and_the_study_can_be_moved(sums, monkeypatch):
    monkeypatch.setattr(sums, "folder", sums.source)
    assert finish(sums.start("data.seed=1")).status == 0
    records = [json.loads(path.read_text()) for path in sums.root.glob("code/sums/*.json")]
    assert {each["path"] for record in records for each in record["loaded"]} == {
        "fixed.txt",
        *(f"sums_study/{name}" for name in ("at_import.txt", "in_train.txt", "named.py")),
    }
    moved = shutil.copytree(sums.source, sums.source.with_name("moved"))
    shutil.rmtree(sums.source)
    sums.source, sums.fixed = moved, (f"--config-dir={moved / 'conf'}", sums.fixed[1])
    monkeypatch.syspath_prepend(moved)
    monkeypatch.chdir(moved)
    forget_code()
    for place in ("importlib", "read at import", "read in train", "read in generate"):
        assert states(sums) == ["done"] * 2
        sums.set(place, 1)
        assert states(sums) == ["stale"] * 2
        sums.set(place, 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "loading",
    [
        "import sys; sys.path.insert(0, str(HERE / 'lib')); from extra import NUMBER",
        "import runpy; NUMBER = runpy.run_path(str(HERE / 'lib/extra.py'))['NUMBER']",
        "exec((HERE / 'lib/extra.py').read_text())",
        "from sums_study.lib.extra import *",
        "lazy from sums_study.lib.extra import NUMBER",
        "from .lib import extra as e; NUMBER = getattr(e, 'NUM' + 'BER')",
    ],
)
def test_a_module_counts_however_it_is_loaded(sums, monkeypatch, loading):
    monkeypatch.setattr(sums, "folder", sums.source)
    (sums.source / "sums_study/lib").mkdir()
    (sums.source / "sums_study/lib/extra.py").write_text("NUMBER = 1")
    sums.edit(STAGES, "\n\ndef generate", f"{loading}\n\n\ndef generate")
    sums.edit(STAGES, "in_train = 0", "in_train = NUMBER")
    outcome = finish(sums.start("data.seed=1", "seed=0"))
    assert outcome.status == 0, outcome.err
    assert states(sums, "seed=0") == ["done"]
    sums.edit("sums_study/lib/extra.py", "1", "2")
    assert states(sums, "seed=0") == ["stale"]


@pytest.mark.slow
def test_edits_that_cannot_change_a_result_make_nothing_stale(sums):
    total(sums)
    for name, old, new in [
        (STAGES, "it is negative", "'added' is below zero"),
        (STAGES, "def train(recipe, data,", "def train(recipe: 'SumsRecipe', data: object,"),
        (STAGES, "in_train = 0", "in_train: int = 0"),
        (STAGES, "import torch\n", "import torch\nimport math\n\ndef unused(): return math.pi\n"),
        (STAGES, "    in_predict = 0", "    print(f'predicting {recipe}')\n    in_predict = 0"),
        ("helpers.py", "HELPER = 0", "HELPER = 0\nUNUSED = 1"),
        (SETTINGS, "    forked: bool", "    forked: bool\n    unused: int = 3"),
        (SETTINGS, "    public: bool", "    idle: str = ''\n    public: bool"),
        (SETTINGS, "slack: float = 0.0", "slack: float = 1.0"),
    ]:
        sums.edit(name, old, new)
        assert states(sums) == ["done"] * 2, new


def test_an_input_is_known_by_its_content_and_not_its_path(sums):
    total(sums)
    os.rename("input.txt", "renamed.txt")
    assert states(sums, "data.file=renamed.txt") == ["done"] * 2
    assert "'data.file' ('input.txt'): it cannot be read" in sums("status", status=2).err


@pytest.mark.slow
@pytest.mark.parametrize("stage", ["generate", "train", "predict"])
def test_another_function_for_a_stage_makes_other_runs(sums, stage):
    text = (sums.source / STAGES).read_text()
    body = text[text.index(f"def {stage}(") :].partition("\n\n\n")[0]
    other = body.replace(f"def {stage}(", "def other(").replace(
        f"in_{stage} = 0", f"in_{stage} = 5"
    )
    (sums.source / STAGES).write_text(f"{text}\n\n{other}\n")
    swapped = f"study.{stage}._target_=sums_study.stages.other"
    assert not sums.train(swapped)["confirmatory"]
    assert "runs are missing" in sums("report", "accept_stale=true", status=1).err
    report = sums.train()
    assert (report["metrics"], report["confirmatory"]) == ({"total": 0}, True)
    assert sums.train(swapped)["metrics"] == {"total": 5}


@pytest.mark.slow
def test_children_of_old_parents_are_stale(sums):
    total(sums, "forked=true", "seed=1")
    sums.set("train", 1)
    assert total(sums, "forked=true", "seed=2", "accept_stale=true") == 1
    assert states(sums, "forked=true", "seed=2") == ["stale", "stale"]
    assert total(sums, "forked=true", "seed=2") == 2


@pytest.mark.slow
def test_children_of_a_parent_that_was_trained_again_are_stale(sums):
    total(sums, "forked=true")
    before = tokens(sums, "data.seed=1", "forked=true")
    shutil.rmtree(sums.folders("data.seed=1", "forked=true")[0])
    assert states(sums, "forked=true") == ["pending", "stale", "stale"]
    total(sums, "forked=true")
    assert not {*before} & {*tokens(sums, "data.seed=1", "forked=true")}


def forbid_training(monkeypatch):
    def on_step(step):
        raise AssertionError("it trains")

    monkeypatch.setattr(worker, "_progress", lambda attempts: on_step)


@pytest.mark.slow
def test_after_an_edit_to_predict_nothing_trains_not_even_a_child(sums, monkeypatch):
    total(sums, "forked=true")
    sums.set("predict", 3)
    forbid_training(monkeypatch)
    error = sums("run", IN_PROCESS, "data.seed=1", "forked=true").err
    assert "0 to train. 3 keep their weights and only predict again" in error
    assert total(sums, "forked=true") == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("used", "trains"),
    [
        ("torch.rand(()).item()", False),
        ("model.steps", False),
        ("model.global_step", True),
    ],
)
def test_new_predictions_are_a_fresh_stores_whatever_training_left_behind(sums, used, trains):
    sums.edit(
        STAGES,
        "return 0 *",
        "self.steps = getattr(self, 'steps', 0) + torch.rand(()).item()\n        return 0 *",
    )
    total(sums)
    sums.edit(STAGES, "in_predict = 0", f"in_predict = {used}")
    again = total(sums)
    assert ("training again" in (sums.folders("data.seed=1")[0] / "log.txt").read_text()) == trains
    sums.root = sums.folder / "fresh"
    assert again == total(sums) != 0


def test_mending_a_predict_that_failed_does_not_train_again(sums, monkeypatch):
    sums.edit(STAGES, "in_predict = 0", "in_predict = 1 / 0")
    sums("run", IN_PROCESS, "data.seed=1", status=1)
    sums.edit(STAGES, "1 / 0", "4")
    forbid_training(monkeypatch)
    assert total(sums) == 4


def test_a_checkpoint_is_not_resumed_after_an_edit_to_a_file_that_it_read(sums, monkeypatch):
    def stop(step):
        raise Interrupted

    with monkeypatch.context() as patch:
        patch.setattr(worker, "_progress", lambda attempts: stop)
        sums("run", IN_PROCESS, "data.seed=1", status=143)
    sums.set("read in train", 2)
    assert total(sums) == 2


@pytest.mark.slow
def test_a_kill_while_a_pack_is_stored_leaves_the_later_packs_as_they_were(toy, monkeypatch):
    grid = ("seed=range(8)", "launch.largest_pack.cpu=4", "data.seed=1", "trainer.max_steps=5")
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    expected, store, stored = toy.undisturbed(*grid), runs.Run.store, []

    def dying(run, name, content):
        stored.append(run)
        if len({*stored}) == 4:
            raise Interrupted
        return store(run, name, content)

    with monkeypatch.context() as patch:
        patch.setattr(runs.Run, "store", dying)
        toy("run", IN_PROCESS, *grid, status=143)
    toy.train(*grid)
    assert toy.results(*grid) == expected
    assert [len(manifest["pack"]) for manifest in toy.manifests(*grid)] == [4, 4, 4, 1, 4, 4, 4, 4]


def test_a_report_says_when_its_runs_had_different_libraries(sums, monkeypatch):
    total(sums, "seed=0")
    monkeypatch.setattr("common.launch.run_writer.versions", lambda: {"torch": "0.1"})
    assert "different versions of torch: 0.1, " in sums.train("data.seed=1")["standing"]


def test_a_sealed_column_read_in_a_stage_is_said_to_be_sealed(sums):
    sums.edit(STAGES, "return 0 *", "self.data.read('test')['label']\n        return 0 *")
    sums.edit(STAGES, "    return Fit(", "    Sum.data = data\n    return Fit(")
    assert "'label' of the split 'test' is sealed" in sums("run", IN_PROCESS, status=1).err


@pytest.mark.slow
def test_a_matmul_precision_that_a_study_sets_on_import_holds_in_each_job(sums, monkeypatch):
    monkeypatch.setattr(sums, "folder", sums.source)
    sums.edit(
        STAGES, "\n\ndef generate", "torch.set_float32_matmul_precision('high')\n\n\ndef generate"
    )
    sums.edit(STAGES, "in_train = 0", "in_train = torch.get_float32_matmul_precision() == 'high'")
    outcome = finish(sums.start("data.seed=1", "hydra.launcher.devices=[cpu:0]", "--json"))
    assert json.loads(outcome.out)["metrics"] == {"total": 1}


@pytest.fixture
def edited_checkout(tmp_path):
    """Asks a copy of our own code, after some edits, what it would call a run and a plan."""
    for name in ("common", "conf", "opm"):
        shutil.copytree(CONFIGS.parent / name, tmp_path / name)
    program = (
        "from common.experiment.library import experiment;"
        "e = experiment('experiment=opm/quick', 'condition=opm_shared', 'seed=0');"
        "e = e.experiments()[0]; c = e.cells[0];"
        "print(c.data_folder.name, c.name, *c.run.code.split('_'), e.identity)"
    )

    def changed(*edits):
        for name, old, new in edits:
            text = (tmp_path / name).read_text()
            assert old in text
            (tmp_path / name).write_text(text.replace(old, new))
        command = [sys.executable, "-B", "-c", program]
        theirs = subprocess.check_output(
            command, env=os.environ | {"PYTHONPATH": str(tmp_path)}, cwd=tmp_path, text=True
        ).split()
        ours = experiment("experiment=opm/quick", "condition=opm_shared", "seed=0").experiments()[0]
        cell = ours.cells[0]
        before = (cell.data_folder.name, cell.name, *cell.run.code.split("_"), ours.identity)
        names = ("data", "name", "weights", "predictions", "plan")
        return [name for name, a, b in zip(names, before, theirs, strict=True) if a != b]

    return changed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edits", "changes"),
    [
        (  # `train` also builds the model into which a snapshot is loaded.
            [("common/launch/stages.py", "(cell.recipe.seed)", "(0)")],
            ["weights", "predictions"],
        ),
        (  # A snapshot's predictions are made under a seed too.
            [("common/training/randomness.py", "manual_seed(seed)", "manual_seed(1)")],
            ["weights", "predictions"],
        ),
        ([("common/training/optimizer.py", "math.pi", "3")], ["weights"]),
        ([("opm/probes/interventions.py", "amax", "amin")], ["predictions"]),
        ([("opm/recipe.py", "Fraction = 0.0", "Fraction = 0.5")], ["name", "weights", "plan"]),
        (
            [
                ("common/callbacks/selection.py", "Validate on observed pairs only.", "Do not."),
                ("common/training/memory.py", "512 << 20", "256 << 20"),
                ("common/launch/worker.py", "PROGRESS_SECONDS = 3", "PROGRESS_SECONDS = 4"),
                ("opm/recipe.py", "    model: Model\n", "    model: Model\n    unused: int = 0\n"),
                ("opm/recipe.py", "    probe_limit:", "    unread: int = 0\n    probe_limit:"),
            ],
            [],
        ),
        (
            [
                ("opm/plan.py", "recombination: Fraction = 0.80", "recombination: Fraction = 0.30"),
                ("conf/study/opm.yaml", "recombination: 0.80", "recombination: 0.30"),
            ],
            ["plan"],
        ),
        ([("conf/study/opm.yaml", "[h1, ", "[h1, h2, ")], ["plan"]),
    ],
)
def test_an_edit_to_our_own_code_changes_only_what_rests_on_it(edited_checkout, edits, changes):
    assert edited_checkout(*edits) == changes


@pytest.mark.slow
def test_the_hashes_do_not_depend_on_the_order_of_sets():
    program = (
        "from common.experiment.library import experiment\n"
        "for name in ('owner_field/repair', 'peer_experts/quick'):\n"
        "    print([cell.run.code for cell in experiment(f'experiment={name}').cells])"
    )
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": n}
        )
        for n in "123"
    }
    assert len(outputs) == 1


def test_provenance_names_the_studys_own_commit_and_whether_its_plan_was_in_it(sums):
    def git(*arguments):
        command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org", *arguments]
        return subprocess.check_output(command, cwd=sums.source, text=True).strip()

    git("init", "--quiet"), git("add", "."), git("commit", "--quiet", "-m", "The plan")
    provenance = sums.train()["provenance"]
    assert git("rev-parse", "HEAD").startswith(provenance["Trained at commit"])
    assert provenance["Plan committed before its labels opened"] == "yes"
    sums.set("seed", 101)
    provenance = sums.train()["provenance"]
    assert provenance["Trained at commit"].endswith("-dirty")
    assert provenance["Plan committed before its labels opened"] == "no"
    git("commit", "--quiet", "-am", "Too late")
    assert sums.json("report")["provenance"]["Plan committed before its labels opened"] == "no"


NUMBER = "\ndef number():\n    return 1\n"


@pytest.mark.slow
@pytest.mark.parametrize("stage", ["generate", "train"])
@pytest.mark.parametrize("module", ["helpers", "sums_study.stages"])
@pytest.mark.parametrize("given", ["{_target_: %s.number}", "%s.number"])
def test_a_function_that_a_setting_names_counts(sums, stage, module, given):
    file = sums.source / f"{module.replace('.', '/')}.py"
    file.write_text(file.read_text() + NUMBER)
    sums.edit(SETTINGS, "    public: bool", "    named: dict | str\n    public: bool")
    sums.edit(SumsLab.PLAN, "public: false", f"public: false, named: {given % module}")
    named = f"{'data' if stage == 'generate' else 'recipe.data'}.named"
    call = f"instantiate({named})" if "{" in given else f"get_method({named})()"
    sums.edit(STAGES, "import torch\n", "import torch\nfrom hydra.utils import *\n")
    sums.edit(STAGES, f"in_{stage} = 0", f"in_{stage} = {call}")
    assert total(sums, "seed=0") == 1
    sums.set("predict", 10)
    assert "0 to train" in sums("run", IN_PROCESS, "data.seed=1", "seed=0").err
    sums.edit(file.relative_to(sums.source), "return 1", "return 2")
    assert total(sums, "seed=0") == 12


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reading", "write"),
    [
        ("pd.read_parquet('link')['n'][0]", lambda p, n: pd.DataFrame({"n": [n]}).to_parquet(p)),
        ("int(__import__('numpy').memmap('link')[0])", lambda p, n: p.write_bytes(bytes([n]))),
    ],
)
def test_a_file_counts_however_it_is_read_and_wherever_its_link_points(sums, reading, write):
    sums.edit(STAGES, "in_generate = 0", f"in_generate = {reading}")
    write(Path("first"), 1), write(Path("second"), 3)
    os.symlink("first", "link")
    assert total(sums, "seed=0") == 1
    write(Path("first"), 2)
    assert total(sums, "seed=0") == 2
    os.unlink("link"), os.symlink("second", "link")
    assert total(sums, "seed=0") == 3


@pytest.mark.slow
def test_a_run_at_an_earlier_default_never_stands_in_and_is_never_replaced(sums):
    sums.edit(STAGES, "recipe.by_default", "(lambda r: getattr(r, 'by_' + 'default'))(recipe)")
    total(sums)
    old = sums.folders("data.seed=1")
    sums.set("default", 4)
    assert "runs are missing" in sums("report", "data.seed=1", "accept_stale=true", status=1).err
    assert total(sums) == 4
    sums("clean", "data.seed=1", "--yes")
    assert all(folder.exists() for folder in old)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("left", "used"),
    [
        ("self.seen = pd.Series([5])", "model.seen[0]"),
        ("self.seen = lambda: 5", "model.seen()"),
        ("SEEN.append(5)", "SEEN[0]"),
    ],
)
def test_state_that_cannot_be_stored_is_made_again_by_training(sums, left, used):
    sums.edit(STAGES, "HERE = ", "SEEN = []\nHERE = ")
    sums.edit(STAGES, "return 0 *", f"{left}\n        return 0 *")
    total(sums, "seed=0")
    sums.edit(STAGES, "in_predict = 0", f"in_predict = {used}")
    assert total(sums, "seed=0") == 5


@pytest.mark.parametrize("line", ["from .layers import *", "from .layers import layers"])
def test_code_is_followed_through_a_package_that_imports_from_its_own_modules(sums, line):
    (sums.source / "nets").mkdir()
    (sums.source / "nets/__init__.py").write_text(line)
    (sums.source / "nets/layers.py").write_text("def layers():\n    return 1\n")
    sums.edit(sums.STAGES, "in_train = ", "import nets; in_train = nets.layers() * ")
    before = sums.folders()
    sums.edit("nets/layers.py", "return 1", "return 2")
    assert sums.folders() != before
