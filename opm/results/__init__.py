"""From stored predictions to a report. Nothing here imports torch.

`opm.analyse`, `opm.pilot` and `opm.coverage` compute with:

    tuning       the choice of a setting by validation scores
    scores       predictions beside their labels, accuracy by pair, and calibration
    effects      the treatment's lead over each other condition, with intervals
    metrics      the named numbers of a report
    verdicts     the rules that decide H1, the controls and the aim
    mechanism    the eight criteria of the mechanism claim
    findings     what each analysis hands to its report

The reports show the findings with:

    accuracy_tables, mechanism_tables, diagnostic_tables, tuning_table, figures
    pilot_report, coverage_report    the whole reports of those two experiments
"""
