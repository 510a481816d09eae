"""A GPU, or the meta device in its place: that holds no values, and refuses tensors on the CPU."""

import os

import pytest
import torch

ON_CPU = "GPU_CHECK_ON_CPU" in os.environ  # as `make gpu-check ARGS=--on-cpu` sets
NEEDS_GPU = pytest.mark.gpu  # see `_card` in conftest.py
DEVICES = ["cpu", pytest.param("cuda:0", marks=NEEDS_GPU)]


def loss_on_meta(fit):
    batch = {key: rows[fit.sampler.block(0)[0]].to("meta") for key, rows in fit.rows.items()}
    batch["weight"] = torch.ones(int(fit.sampler.rows_per_stratum.sum()), device="meta")
    loss = fit.model.to("meta").training_step(batch)
    loss.backward()
    return loss
