"""A network that is sound by construction meets every criterion, until a fault is planted."""

from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch import nn

from common.experiment.library import experiment
from common.models.sharing import SharedModules
from common.store.runs import Run
from common.store.workspace import Workspace
from opm.oracle import Oracle
from opm.predict import predict
from opm.results.mechanism import judge_mechanism, score_interventions
from opm.results.scores import labelled_predictions
from opm.task.terms import TEST_SPLITS
from opm.train import architecture
from tests.opm.conftest import recipe_of

SOUND = {f"accuracy/{split}/oracle_symbolic": 1.0 for split in TEST_SPLITS}
SOUND |= {"accuracy/recombination/opm_shared": 0.99, "seeds": 5}
CHANCE = {"correct": 500, "examples": 1000}


class Wired(SharedModules):
    """Each operation's module passes on the oracle's answer, which is lost if it is zeroed."""

    def gain(self, module):
        down = self.transitions[module].down
        nn.init.ones_(down.bias)
        return down(torch.zeros(1, down.in_features))[0, 0]

    def gains(self, operation):
        return self.gain(self.route(0, operation))

    def forward(self, batch, layout):
        gains = torch.cat([self.gains(rows.operation).expand(rows.size) for rows in layout])
        return Oracle(None, (), 0)(batch, layout) * gains[:, None]


class Bypass(Wired):
    def gains(self, operation):
        return super().gains(operation) + 1


class Entangled(Wired):
    def gains(self, operation):
        return super().gains(operation) * self.gain(0)


class BusySentinel(Wired):
    def gains(self, operation):
        return super().gains(operation) * (1 + 1e-3 * self.gain(7))


class LeakyEvidence(Wired):
    def evidence(self, batch, layout):
        first, second = super().evidence(batch, layout)
        truth = Oracle(None, (), 0)(batch, layout)[:, 1:].split([rows.size for rows in layout])
        return [first, {index: vectors + 3 * truth[index] for index, vectors in second.items()}]


@pytest.fixture(scope="module")
def judge(data, generated):
    plan, recipe = experiment("experiment=opm/quick").plan, recipe_of("condition=opm_shared")
    examples = {split: generated.splits[split].rows for split in TEST_SPLITS}

    def failed(kind, metrics=(), leakage=CHANCE, real_probes=False):
        model = kind(architecture(recipe.model), (), 0)
        workspace = Workspace(Run(Path()), [], "cpu", 1)
        with torch.no_grad():
            table = predict(recipe, data, model.eval(), workspace)
        run = SimpleNamespace(by_split=lambda: dict(iter(table.groupby("split"))))
        probes = workspace.evidence["evidence_probes"] if real_probes else {"first": CHANCE}
        runs = {0: score_interventions(labelled_predictions(run, examples), probes)}
        findings = judge_mechanism(
            runs, SOUND | dict(metrics), {"ids": leakage}, plan, plan.mechanism
        )
        outcomes = {
            name.split("/")[-1]: verdict.outcome for name, verdict in findings.verdicts.items()
        }
        assert len(outcomes) == 9
        assert "not_evaluable" not in outcomes.values()
        return {name for name, outcome in outcomes.items() if outcome != "supported"}

    return failed


@pytest.mark.slow
def test_a_sound_network_meets_all_eight_criteria(judge):
    assert judge(Wired, real_probes=True) == set()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "planted", "criteria"),
    [
        (Wired, {"metrics": {"accuracy/renderer/oracle_symbolic": 0.9999}}, {"oracle"}),
        (Wired, {"metrics": {"accuracy/recombination/opm_shared": 0.8}}, {"recombination"}),
        (Bypass, {}, {"necessity", "no_bypass"}),
        (Entangled, {}, {"specificity"}),
        (BusySentinel, {}, {"sentinels"}),
        (Wired, {"leakage": {"correct": 7400, "examples": 14400}}, {"no_leakage"}),
        (LeakyEvidence, {"real_probes": True}, {"both_facts"}),
    ],
)
def test_a_planted_fault_turns_its_criterion_and_the_claim(judge, kind, planted, criteria):
    assert judge(kind, **planted) == {"mechanism", *criteria}
