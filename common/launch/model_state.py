"""What training leaves in a model beside its weights, such as a counter or a temperature."""

import sys
from typing import Any

import safetensors.torch

from common.experiment.cell import Cell
from common.launch.stages import load_weights
from common.training import checkpoints
from common.training.attributes import Attributes
from common.training.member import Member
from common.training.values import CONTAINERS, SCALARS, TENSORS, fingerprint

MAX_STATE_BYTES = 256 << 20
# While it trains, a model has these as attributes of ours.
_LENT = ("model.log", "model.configure_optimizers", "model.training_step")


class ModelState:
    """Saves and restores that state. Create it before training, so it can tell what changed."""

    def __init__(self, cell: Cell, member: Member) -> None:
        self.cell, self.member = cell, member
        self._attributes = Attributes(optimizers=False)
        self._attributes.watch({"model": member.fit.model})
        self._untrained = self._fingerprints()

    def lost(self) -> list[str]:
        """The attributes and globals that training has changed, and that `save` cannot hold."""
        fingerprints = self._fingerprints()
        names = (fingerprints.keys() | self._untrained.keys()).difference(_LENT)
        return sorted(name for name in names if fingerprints.get(name) != self._untrained.get(name))

    def _fingerprints(self) -> dict[str, Any]:
        fingerprints = self._attributes.unsaveable()
        for file in self.cell.weights_version.code.files:
            name = file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
            if name in sys.modules and not name.startswith("common."):
                for key, value in vars(sys.modules[name]).items():
                    if type(value) in SCALARS | CONTAINERS | TENSORS and not key.startswith("__"):
                        fingerprints[f"{name}.{key}"] = fingerprint(value)
        return fingerprints

    def save(self, **more: Any) -> bytes | None:
        """The model's attributes, and `more`. Nothing if they are too large to keep."""
        attributes = self._attributes.save()
        for values in attributes.values():
            values.pop("_parameters", None)
        content = checkpoints.serialise({"attributes": attributes, **more})
        return content if len(content) <= MAX_STATE_BYTES else None

    def restore(self, weights: bytes, state: bytes | None) -> dict[str, Any]:
        """Leave the model in eval mode as it was stored, and return what `save` was given.

        `RuntimeError` or `LookupError` says that training has changed the model's layers.
        """
        load_weights(self.member, safetensors.torch.load(weights))
        saved = checkpoints.deserialise(state, self.member.device) if state else {"attributes": {}}
        self._attributes.restore({path: kept for path, kept in saved["attributes"].items() if kept})
        self.member.fit.model.eval()
        return saved
