"""The `fit` of the parent: a pretrained model tuned on four skills and on conversations."""

from common.fit import Fit
from common.study import Dataset, Workspace
from peer_experts.fitting.corpus import Corpus
from peer_experts.fitting.parent import ParentModule
from peer_experts.llama.layers import LlamaLayers
from peer_experts.llama.lora import initial_update
from peer_experts.llama.pretrained import DTYPES, recorded_model
from peer_experts.recipe import SKILLS, ParentRecipe


def fit(recipe: ParentRecipe, data: Dataset, workspace: Workspace) -> Fit:
    tuning, base = recipe.tuning, recorded_model(recipe.tuning.model, workspace)
    corpus = Corpus(base.chat, {kind: data.read(kind) for kind in ("skills", "conversations")})
    tensors = base.tensors(DTYPES[recipe.trainer.precision], workspace.device)
    update = initial_update(tensors, tuning.rank, recipe.seed)
    skill_sets = (recipe.trainer.batch_size - tuning.conversations) // SKILLS
    quotas = {"skills": skill_sets, "conversations": tuning.conversations}
    return corpus.fit(
        ParentModule(LlamaLayers(base.config, tensors), update, corpus), quotas, recipe.seed
    )
