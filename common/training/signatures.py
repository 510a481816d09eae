"""Reading which arguments a user's function or class takes."""

import annotationlib
import inspect
from collections.abc import Callable, Collection
from typing import Any


def parameter_names(function: Callable[..., Any]) -> Collection[str]:
    """Annotations are not evaluated, since they may name what only a type checker imports."""
    return inspect.signature(function, annotation_format=annotationlib.Format.STRING).parameters
