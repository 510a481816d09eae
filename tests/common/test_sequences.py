"""No sequence of edits and commands gives a wrong table. WITHHELD_SEQUENCES says how many."""

import contextlib
import io
import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from common import cli
from common.errors import Interrupted
from common.store.finished import FinishedGrid
from tests.lab import IN_PROCESS, Lab, SumsLab

DEPARTURES = st.sampled_from([(), (), (), ("seed=0",), ("data.seed=1",), ("added=9",)])
SWITCHES = st.sampled_from([(), (), (), ("accept_stale=true",), ("unseal=true",)])
KILLS = st.sampled_from([None] * 20 + [*range(24)])  # after so many files have been written


class Researcher(RuleBasedStateMachine):
    """It knows the right total, and sees each reading of labels, without asking the store."""

    @initialize(forked=st.booleans(), public=st.booleans())
    def begin(self, forked, public):
        self.patch, self.folder = pytest.MonkeyPatch(), Path(tempfile.mkdtemp())
        self.lab, self.forked, self.public = SumsLab(self.folder, self.patch), forked, public
        self.lab.edit(SumsLab.PLAN, "forked: false", f"forked: {forked}")
        self.lab.edit(SumsLab.PLAN, "public: false", f"public: {public}")
        self.values = dict.fromkeys([*SumsLab.NUMBERS, "rule", "slack"], 0)
        self.values |= {"threshold": 0.5, "seed": 100}
        self.first_plan, self.first_verdict = {}, {}  # by the labels
        self.reports, self.finished, self.reads = set(), set(), 0
        self.fresh_seed = 200
        labelled = FinishedGrid.labelled

        def watched(*arguments):
            table = labelled(*arguments)
            self.reads += 1
            return table

        self.patch.setattr(FinishedGrid, "labelled", watched)

    def teardown(self):
        if hasattr(self, "lab"):
            self.lab.close()
            self.patch.undo()
            shutil.rmtree(self.folder)

    @rule(place=st.sampled_from([*SumsLab.NUMBERS]), number=st.integers(0, 2))
    def edit_code_or_input(self, place, number):
        self.values[place] = number
        self.lab.set(place, number)

    @rule(place=st.sampled_from([*SumsLab.OTHERS]), number=st.integers(0, 2))
    def edit_plan_or_analysis(self, place, number):
        self.values[place] = number + {"threshold": 0.5, "seed": 100}.get(place, 0)
        self.lab.set(place, self.values[place])

    @rule(departure=DEPARTURES, switch=SWITCHES, kill=KILLS)
    def run(self, departure, switch, kill):
        report = self.command("run", departure, switch, kill)
        if report and switch != ("accept_stale=true",):
            assert "has changed since commit" not in report["standing"]

    @rule(departure=st.sampled_from([("seed=0",), ("data.seed=1",), ("added=9",)]), switch=SWITCHES)
    def give_the_plan_a_fresh_seed_and_depart_from_it(self, departure, switch):
        self.values["seed"] = self.fresh_seed = self.fresh_seed + 1
        self.lab.set("seed", self.fresh_seed)
        self.run(departure, switch, None)

    @rule()
    def run_the_plan(self):
        self.run((), (), None)

    @rule(departure=DEPARTURES, switch=SWITCHES, kill=KILLS)
    def report(self, departure, switch, kill):
        self.command("report", departure, switch, kill)

    @rule(departure=DEPARTURES, switch=SWITCHES)
    def export(self, departure, switch):
        if report := self.command("report", departure, switch, None):
            archive = self.lab.json("export", *departure, *switch)[0]["archive"]
            reader = Lab(Path(tempfile.mkdtemp(dir=self.folder)), self.lab.fixed[0])
            again = reader.json("report", f"archive={archive}")
            for key in ("metrics", "verdicts", "confirmatory"):
                assert again[key] == report[key]

    @rule(narrowing=st.sampled_from([(), ("seed=1",), ("experiment=sums/plan",)]))
    def clean(self, narrowing):
        before, states = self.stored(), self.lab.states()
        Lab(self.folder, self.lab.fixed[0])("clean", "--yes", *narrowing)
        assert self.lab.states() == states
        if narrowing == ("seed=1",):
            assert all("-seed1-" in run.parent.name for run in before - self.stored())

    @invariant()
    def no_only_copy_is_gone(self):
        now = {run.parent.name for run in self.stored()}
        assert now >= self.finished
        self.finished = now
        folder = self.lab.root / "reports/sums/plan"
        paths = [*folder.glob("report.json"), *folder.glob("earlier/*/report.json")]
        assert self.reports <= {said(json.loads(path.read_text())) for path in paths}

    def stored(self):
        return {path.parent for path in self.lab.root.glob("runs/*/*/*/manifest.json")}

    def command(self, verb, departure, switch, kill):
        values, reads = self.values, self.reads
        own = "public" if self.public else values["seed"]
        labels = 1 if departure == ("data.seed=1",) and not self.public else own
        plan = (departure, *(values[k] for k in ("yaml", "input", "threshold", "slack", "seed")))
        shut = (
            departure
            and labels == own
            and own not in self.first_plan
            and "unseal=true" not in switch
        )

        status, out, err = self.perhaps_killed(verb, (*departure, *switch), kill)
        assert not (shut and self.reads > reads)
        # An opening counts from when it is logged, which is before anything is read.
        if len(self.ledger()) > self.logged:
            assert not shut
            self.first_plan.setdefault(labels, plan)
            if plan == self.first_plan[labels] and "verdicts" in self.ledger()[-1]:
                self.first_verdict.setdefault(labels, self.ledger()[-1]["verdicts"])
        else:
            assert self.reads == reads
        if status:
            refused = verb == "report" and ("are missing" in err or "No one version" in err)
            assert status == 143 or refused, err
            return None

        report = json.loads(out)
        assert ("total" in report["metrics"]) == (not shut)
        explained = any(text in report["standing"] for text in ("changed since commit", "mixes"))
        if not (shut or explained):
            total = sum(values[place] for place in SumsLab.NUMBERS if place != "predict")
            total += 9 - values["yaml"] if departure == ("added=9",) else 0
            total = total * (1 + self.forked) + values["predict"]
            large = total + values["rule"] > values["threshold"] + values["slack"]
            assert report["metrics"] == {"total": total}
            assert report["verdicts"] == {"large": "supported" if large else "not_supported"}
        first = not departure and self.first_plan[labels] == plan
        first = first and self.first_verdict[labels] == report["verdicts"]
        if report["confirmatory"]:
            assert first
            self.reports.add(said(report))
        else:
            assert not first or "mixes" in report["standing"] or "'total' was" in report["standing"]
        return report

    def ledger(self):
        return [json.loads(p.read_text()) for p in sorted(self.lab.root.glob("ledger/sums/*.json"))]

    def perhaps_killed(self, verb, line, kill):
        sync, written = os.fsync, iter(range(10**6))

        def dying(descriptor):
            if kill is not None and next(written) >= kill:
                raise Interrupted
            sync(descriptor)

        out, err, self.logged = io.StringIO(), io.StringIO(), len(self.ledger())
        with self.patch.context() as patch, contextlib.redirect_stdout(out):
            patch.setattr(os, "fsync", dying)
            with contextlib.redirect_stderr(err):
                status = cli.main(self.lab.line(verb, IN_PROCESS, *line, "--json"))
        return status, out.getvalue(), err.getvalue()


def said(report):
    return json.dumps([report["provenance"]["Plan"], report["metrics"], report["verdicts"]])


TestSequences = pytest.mark.slow(Researcher.TestCase)
TestSequences.settings = settings(
    max_examples=int(os.environ.get("WITHHELD_SEQUENCES", 4)),
    stateful_step_count=30,
    phases=[Phase.generate],  # shrinking would take an hour, and the steps are shown as they were
)
