"""Putting a process into a known state before a job, whatever ran in it before."""

import multiprocessing
import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.utils.deterministic

from common.training.memory import keep_freed_memory


def prepare_process(threads: int, device: torch.device, matmul_precision: str = "highest") -> None:
    torch.set_num_threads(threads)
    torch.set_float32_matmul_precision(matmul_precision)
    torch.set_grad_enabled(True)
    # Late in training, tiny gradients become denormal numbers, which slow a CPU many times over.
    torch.set_flush_denormal(True)
    # On a GPU, the gradients of embeddings and of fused attention are otherwise summed in an order
    # that varies. With `warn_only`, attention would warn and keep its nondeterministic kernel.
    torch.use_deterministic_algorithms(device.type == "cuda")
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    if device.type == "cuda":
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.backends.cuda.enable_cudnn_sdp(False)  # it plans anew for each shape of input
        torch.backends.cudnn.benchmark = False  # it picks kernels by timings, which vary
        torch.cuda.set_device(device)
    keep_freed_memory()


@contextmanager
def forking_loader_workers() -> Iterator[None]:
    """Start a `DataLoader`'s workers by forking, in place of Python's default, `forkserver`.

    That would pickle the dataset, which fails for a lambda, and import torch anew at each epoch.
    """
    before = multiprocessing.get_start_method(allow_none=True)
    if before in (None, "forkserver"):
        multiprocessing.set_start_method("fork", force=True)
    try:
        yield
    finally:
        multiprocessing.set_start_method(before, force=True)


def allow_nondeterminism_after(error: Exception) -> bool:
    """If `error` is torch refusing an operation with no deterministic kernel, allow such ones."""
    strict = not torch.is_deterministic_algorithms_warn_only_enabled()
    if refused := strict and "use_deterministic_algorithms" in str(error):
        torch.use_deterministic_algorithms(True, warn_only=True)
    return refused


def is_usable(device: torch.device) -> bool:
    """Whether the device still works. After an illegal access, every later CUDA call fails."""
    try:
        if device.type == "cuda":
            torch.cuda.synchronize(device)
    except RuntimeError:
        return False
    return True
