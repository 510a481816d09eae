"""The meta device as a stand-in for a GPU: it holds no values, and refuses tensors on the CPU."""

import torch


def loss_on_meta(fit):
    batch = {key: rows[fit.sampler.block(0)[0]].to("meta") for key, rows in fit.rows.items()}
    batch["weight"] = torch.ones(int(fit.sampler.slots.sum()), device="meta")
    loss = fit.model.to("meta").training_step(batch)
    loss.backward()
    return loss
