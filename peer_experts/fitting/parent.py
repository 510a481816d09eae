"""The parent's LightningModule: a frozen pretrained model with a trained low-rank update."""

import pandas as pd
import safetensors.torch
from lightning import LightningModule
from torch import Tensor, nn

from common.fit import Batch
from common.study import WEIGHTS, Run, Workspace
from peer_experts.fitting.corpus import Corpus, document_indices
from peer_experts.llama.document_tree import DocumentTree
from peer_experts.llama.layers import LlamaLayers, Tensors
from peer_experts.llama.lora import applied


def stored_update(run: Run) -> dict[str, Tensor]:
    """The low-rank update that a parent's run trained."""
    return _dotted(safetensors.torch.load(run.content(WEIGHTS)))


class ParentModule(LightningModule):
    """Only the update is a parameter, so only the update is stored."""

    def __init__(self, base: LlamaLayers, update: Tensors, corpus: Corpus) -> None:
        super().__init__()
        self.frozen, self.corpus = (base,), corpus  # The tuple hides `base` from nn.Module.
        for name, tensor in update.items():
            self.register_parameter(name.replace(".", "/"), nn.Parameter(tensor))

    def training_step(self, batch: Batch) -> Tensor:
        tree = DocumentTree([self.corpus.documents[index] for index in document_indices(batch)])
        (base,) = self.frozen
        with applied(base, _dotted(dict(self.named_parameters()))):
            logits = base.logits(base(base.embed(tree.tokens), tree.chunk))
        return tree.means(tree.losses(logits.float().log_softmax(1))).mean()

    def predictions(self, workspace: Workspace) -> pd.DataFrame:
        """No rows. The `prepared` stage records the parent's answers, as it is served."""
        return pd.DataFrame(columns=["split", "example"])


def _dotted(tensors: Tensors) -> dict[str, Tensor]:
    """Restore the dots, which a parameter's name may not contain."""
    return {name.replace("/", "."): tensor for name, tensor in tensors.items()}
