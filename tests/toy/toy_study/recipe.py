from common.settings import AnalysisPlan, Count, DataSettings, Rate, Recipe


class Data(DataSettings):
    examples: Count


class ToyRecipe(Recipe):
    data: Data
    width: Count
    dropout: Rate
    forked: bool

    def parent(self):
        if self.forked:
            return self.model_copy(update={"condition": "base", "seed": 0, "forked": False})
        return None


class Plan(AnalysisPlan):
    threshold: float
