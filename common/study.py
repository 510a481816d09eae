"""All that a study's settings and its `generate` import. It needs no torch.

`common.fit` serves `train` and `predict`, and `common.results` serves `analyse` and `report`.
docs/reference.md describes each name.
"""

from common.errors import UsageError, WithheldError, describe
from common.files import (
    check_file,
    digest,
    file_hash,
    read_record,
    write_bytes,
    write_record,
    write_with,
)
from common.input_file import InputFile
from common.leakage import leak, normalised
from common.locks import file_lock
from common.seeds import stream, stream_seed
from common.settings import (
    AnalysisPlan,
    Count,
    DataSettings,
    DecoderSettings,
    Draws,
    Fraction,
    Grid,
    Level,
    Name,
    Positive,
    Rate,
    Recipe,
    Seed,
    Settings,
    Targeted,
    Text,
    TrainerSettings,
    TransformerSettings,
    Units,
    Width,
    checked,
)
from common.store.runs import WEIGHTS, Run
from common.store.workspace import Workspace

# These import pandas, which `status` would otherwise wait for.
lazy from common.store.data import Dataset, Generated, Split

__all__ = [
    "WEIGHTS",
    "AnalysisPlan",
    "Count",
    "DataSettings",
    "Dataset",
    "DecoderSettings",
    "Draws",
    "Fraction",
    "Generated",
    "Grid",
    "InputFile",
    "Level",
    "Name",
    "Positive",
    "Rate",
    "Recipe",
    "Run",
    "Seed",
    "Settings",
    "Split",
    "Targeted",
    "Text",
    "TrainerSettings",
    "TransformerSettings",
    "Units",
    "UsageError",
    "Width",
    "WithheldError",
    "Workspace",
    "check_file",
    "checked",
    "describe",
    "digest",
    "file_hash",
    "file_lock",
    "leak",
    "normalised",
    "read_record",
    "stream",
    "stream_seed",
    "write_bytes",
    "write_record",
    "write_with",
]
