"""What every study's leakage checks share. The checks themselves belong to each study."""

import unicodedata

from common.errors import WithheldError


def normalised(text: str) -> str:
    """Normalise text so that case, spacing and the encoding of accents make no difference."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


def leak(fault: str) -> WithheldError:
    return WithheldError(f"The data leaks: {fault}. Nothing was stored or trained.")
