"""A study's published figures, kept in `published.yaml` beside its code and apart from ours."""

from importlib import resources
from typing import Any

import yaml


def published(package: str) -> dict[str, Any]:
    figures: dict[str, Any] = yaml.safe_load(
        (resources.files(package) / "published.yaml").read_bytes()
    )
    return figures
