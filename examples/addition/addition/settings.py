"""The keys of the YAML, typed. A misspelt key or a bad value is refused before any work."""

from common.study import AnalysisPlan, Count, DataSettings, Fraction, Recipe


class Data(DataSettings):
    modulus: Count


class AdditionRecipe(Recipe):
    data: Data
    width: Count
    symmetric: bool


class Plan(AnalysisPlan):
    margin: Fraction
    min_seeds: Count
