"""What the task is, and how its data is made. Each module builds on those above it.

    terms          domains, relations, operations and the kinds of false example
    worlds         random worlds of objects and containers, and what is true in them
    cases          true and false cases of an operation, drawn from worlds
    notation       how each domain writes a statement, and how text becomes tokens
    links          the strict task, whose false cases each break one link of a rule
    examples       a split's table of examples, with each true one matched by a false one
    leakage        checks that nothing but the facts gives a label away
    translation    the same statement in another domain's notation

To add an operation that reads one or two facts:

1. In `terms.py`, add it to `Operation`, `STEPS` and `FALSE_KINDS`.
2. In `cases.py`, make `_Proposal.__init__` choose its facts and its query.
3. In `opm/oracle.py`, add its inference rules to `RULES`.
4. In `conf/study/opm.yaml`, keep `trainer.batch_size` a multiple of twice the number of
   operations, and add to `data.withheld` any of its pairs that you want to withhold.

A new relation also needs its facts in `worlds.py` and its words in `notation.py`.
"""

from opm.task.terms import CELLS

__all__ = ["CELLS"]
