"""Choosing which parameters of the Foundation a fork trains, in full or by a low-rank update."""

from common.fit import LowRankUpdate
from owner_field.model import ByteDecoder
from owner_field.recipe import Fork, Part

_MLP = ("mlp_norm", "up", "down")


def part_of(parameter: str) -> Part:
    """The part of the model that holds the parameter of this name."""
    first, *rest = parameter.split(".")
    if first == "blocks":
        return Part.MLPS if rest[1] in _MLP else Part.ATTENTION
    return Part.ATTENTION if first == "copy" else Part.EMBEDDINGS


def choose_what_trains(model: ByteDecoder, fork: Fork, seed: int) -> None:
    """Freeze all but the parts in `fork.tune`.

    With a `fork.rank`, those parts are frozen too, and each of their matrices gets a low-rank
    update that trains in its place.
    """
    for name, parameter in [*model.named_parameters()]:
        tuned = parameter.requires_grad and part_of(name) in fork.tune
        parameter.requires_grad_(tuned and not fork.rank)
        if tuned and fork.rank and parameter.ndim == 2:
            module_name, _, weight_name = name.rpartition(".")
            update = LowRankUpdate.initial(
                parameter, fork.rank, fork.rank**-0.5, seed, f"{name}/low rank"
            )
            update.attach(model.get_submodule(module_name), weight_name)
