"""Does composition transfer between domains, beyond what a matched placebo teaches?

A *world* is one random draw of a target operation and some source domains. An *arm* is one
curriculum: the world's one-step facts, with either nested lessons or a placebo that matches them.
docs/transfer_placebo.md has the design and the results.

Settings
    recipe      what decides one fit, the list of arms, and which arm is whose placebo
    plan        the contrasts and thresholds that are fixed before a run
Data
    generate    the stage that assembles an arm's curriculum and the two sealed tests
    worlds      operations, their facts, and nested expressions
    lessons     how each arm writes its facts and lessons
    audit       independent checks that a placebo matches its lessons
Training and prediction
    train       the stage that builds a fit
    predict     the stage that answers both tests
Results
    analyse     the stage that turns answers into metrics and verdicts
    scores      one fit's accuracies, and whether it mastered its curriculum
    shortcuts   what programs that compose nothing score
    contrasts   the paired tests of two arms
    report      the stage that lays out the tables, beside the numbers in published.yaml
    figures     the plots

To add an arm:
1. In recipe.py, add it to `Arm`. Add it to `Arm.traced` if it uses the format of a trace, and to
   `PLACEBO_OF` if it is to be audited against another arm. An arm has at most one placebo.
2. In lessons.py, write the function that makes one lesson, and enter it in `WRITERS`.
3. Add conf/transfer_placebo/condition/<arm>.yaml, and name the condition in an experiment's `grid`
   and `plan.contrasts`.
Lessons are source expressions unless generate.py lists the arm among those that teach the target.
A placebo that matches its lessons in a new way also needs its checks in audit.py.
"""
