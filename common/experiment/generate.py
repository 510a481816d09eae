"""Calling a study's `generate` for a cell, unless the store has that data."""

from common.code.loaded import targets, watching
from common.experiment.cell import Cell
from common.store.data import Generated, ensure_dataset


def ensure_data(cell: Cell) -> None:
    settings, stage = cell.recipe.dataset(), cell.study.generate

    def generate() -> Generated:
        function = stage.load()
        targets.update(cell.targets)
        with watching(stage.target, cell.identities.home):
            generated: Generated = function(settings)
        cell.note_loads(stage.target, cell.data_version)
        return generated

    ensure_dataset(cell.data_folder, settings.plain(), generate)
