"""Independent random streams, so that paired conditions share all but what is manipulated."""

import hashlib

import numpy as np


def stream_seed(seed: int, *names: str | int) -> int:
    """Derive a 63-bit seed from `seed` and a stream's name, such as ("init", "head.weight")."""
    key = "/".join(map(str, (seed, *names))).encode()
    return int.from_bytes(hashlib.blake2b(key, digest_size=8).digest()) >> 1


def stream(seed: int, *names: str | int) -> np.random.Generator:
    return np.random.default_rng(stream_seed(seed, *names))
