"""All that a study's `analyse` and `report` import. It needs neither torch nor wandb.

docs/reference.md describes each name.
"""

from common.reporting.curves import curve_figure
from common.reporting.document import Document, Figure, Table
from common.reporting.findings import Findings, Outcome, Verdict, too_few
from common.reporting.formats import ABSENT, interval, number, p_value
from common.reporting.planning import planning_remark
from common.reporting.published import published
from common.reporting.style import PALETTE, colour
from common.stats.bootstrap import percentile_interval, two_level_draws
from common.stats.chance import AgainstChance, against_chance
from common.stats.paired import PairedT, equivalence_p, holm, mean_interval, paired_t
from common.stats.power import units_to_detect
from common.stats.sign import sign_power, sign_test
from common.store.finished import FinishedGrid, FinishedRun

__all__ = [
    "ABSENT",
    "PALETTE",
    "AgainstChance",
    "Document",
    "Figure",
    "Findings",
    "FinishedGrid",
    "FinishedRun",
    "Outcome",
    "PairedT",
    "Table",
    "Verdict",
    "against_chance",
    "colour",
    "curve_figure",
    "equivalence_p",
    "holm",
    "interval",
    "mean_interval",
    "number",
    "p_value",
    "paired_t",
    "percentile_interval",
    "planning_remark",
    "published",
    "sign_power",
    "sign_test",
    "too_few",
    "two_level_draws",
    "units_to_detect",
]
