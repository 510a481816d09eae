"""The report of `opm/pilot`."""

from common.results import Document, published
from opm.results.findings import PilotFindings
from opm.results.tuning_table import setting_label, tuning_table

POOLED = "all conditions"


def report(findings: PilotFindings) -> Document:
    axes, chosen = " and ".join(findings.plan.tuned), setting_label(findings.pooled.chosen)
    table = tuning_table({POOLED: findings.pooled, **findings.tunings}, findings.plan)
    remark = (
        f"The pilot chooses {axes} = {chosen}, by the row '{POOLED}'. The published pilot, at its "
        f"own size, chose {published('opm')['pilot']}."
    )
    return Document("The pilot", [table], remarks=[remark])
