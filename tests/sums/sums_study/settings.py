from common.input_file import InputFile
from common.settings import AnalysisPlan, DataSettings, Recipe


class Data(DataSettings):
    file: InputFile
    public: bool  # the test set is then the same for every seed


class SumsRecipe(Recipe):
    data: Data
    added: int
    forked: bool
    by_default: int = 0

    def parent(self):
        if self.forked:
            return self.model_copy(update={"condition": "base", "seed": 0, "forked": False})
        return None


class Plan(AnalysisPlan):
    threshold: float
    slack: float = 0.0
