"""The placebo grid as a tuned JAX program: `python -m benchmarks.jax_placebo <folder>`.

Each core has a process of its own. A fit is one compiled `scan` over its steps, in which rows of a
kind run at their own length, and the last layer runs only at the answer. Compiled programs are
kept on disk. It imports no torch, and reads each fit's weights and batches from the folder.
"""

import functools
import multiprocessing
import os
import pickle
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

Weights = dict[str, Any]  # under the names that our decoder gives them
CACHE = Path(tempfile.gettempdir(), f"withheld-jax-{os.getuid()}")


class Design(NamedTuple):
    """What is fixed when a fit is compiled."""

    layers: int
    heads: int
    betas: tuple[float, float]
    weight_decay: float
    clip: float


class Fit(NamedTuple):
    design: Design
    weights: Weights
    rates: Any  # [step]
    batches: Sequence[Any]  # for each length of row, tokens [step, row, position]
    prompts: Sequence[Any]  # to answer afterwards, each [example, position]


def _linear(weights: Weights, name: str, x: Array, rows: slice = slice(None)) -> Array:
    return x @ weights[f"{name}.weight"][rows].T + weights[f"{name}.bias"][rows]


def _norm(weights: Weights, name: str, x: Array) -> Array:
    return jax.nn.standardize(x) * weights[f"{name}.weight"] + weights[f"{name}.bias"]


def last_logits(design: Design, weights: Weights, tokens: Array) -> Array:
    length = tokens.shape[1]
    x = weights["tokens.weight"][tokens] + weights["positions.weight"][:length]
    width = x.shape[2]
    for layer in range(design.layers):
        block, first = f"blocks.{layer}", length - 1 if layer == design.layers - 1 else 0
        normed, x = _norm(weights, f"{block}.attention_norm", x), x[:, first:]
        q = _linear(weights, f"{block}.qkv", normed[:, first:], slice(width))
        k, v = jnp.split(_linear(weights, f"{block}.qkv", normed, slice(width, None)), 2, axis=2)
        q, k, v = (each.reshape(*each.shape[:2], design.heads, -1) for each in (q, k, v))
        scores = jnp.einsum("nqhe,nkhe->nhqk", q, k) * q.shape[3] ** -0.5
        attention = jax.nn.softmax(jnp.where(np.tri(length, dtype=bool)[first:], scores, -jnp.inf))
        mixed = jnp.einsum("nhqk,nkhe->nqhe", attention, v).reshape(x.shape)
        x += _linear(weights, f"{block}.out", mixed)
        hidden = _linear(weights, f"{block}.up", _norm(weights, f"{block}.mlp_norm", x))
        x += _linear(weights, f"{block}.down", jax.nn.gelu(hidden, approximate=False))
    return _linear(weights, "head", _norm(weights, "norm", x[:, 0]))


@functools.partial(jax.jit, static_argnums=0)
def trained(design: Design, weights: Weights, rates: Array, batches: Sequence[Array]) -> Weights:
    adamw = optax.adamw(lambda step: rates[step], *design.betas, weight_decay=design.weight_decay)
    optimizer = optax.chain(optax.clip_by_global_norm(design.clip), adamw)

    def loss(weights: Weights, batch: Sequence[Array]) -> Array:
        logits = jnp.concatenate([last_logits(design, weights, rows[:, :-1]) for rows in batch])
        answers = jnp.concatenate([rows[:, -1] for rows in batch])
        return optax.softmax_cross_entropy_with_integer_labels(logits, answers).mean()

    def step(carried: tuple[Weights, Any], batch: Sequence[Array]) -> tuple[Any, None]:
        weights, moments = carried
        updates, moments = optimizer.update(jax.grad(loss)(weights, batch), moments, weights)
        return (optax.apply_updates(weights, updates), moments), None

    return jax.lax.scan(step, (weights, optimizer.init(weights)), batches)[0][0]


_answer = jax.jit(last_logits, static_argnums=0)


def final_logits(fit: Fit) -> list[Array]:
    weights = trained(fit.design, fit.weights, fit.rates, fit.batches)
    return [_answer(fit.design, weights, prompts) for prompts in fit.prompts]


def _work(core: int, paths: Sequence[Path]) -> None:
    os.sched_setaffinity(0, {core})  # XLA starts a thread for each core that it may use
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_compilation_cache_dir", str(CACHE))
    for path in paths:
        logits = final_logits(pickle.loads(path.read_bytes()))
        np.save(path.with_suffix(".npy"), np.concatenate(logits))


def main(folder: Path) -> None:
    paths, cores = sorted(folder.glob("*.fit")), sorted(os.sched_getaffinity(0))
    with multiprocessing.Pool(len(cores)) as pool:
        pool.starmap(_work, [(core, paths[n :: len(cores)]) for n, core in enumerate(cores)], 1)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
