"""The keys of the YAML, typed. conf/experiment/scan/jump.yaml explains them."""

from common import study


class Data(study.DataSettings):
    folder: study.InputFile
    split: study.Name
    validation: study.Rate


class Recipe(study.Recipe):
    data: Data
    model: study.DecoderSettings
    lexicon: bool
    spare_verbs: study.Count | None
    copies: study.Count


class Plan(study.AnalysisPlan):
    target: study.Fraction
    min_seeds: study.Units
