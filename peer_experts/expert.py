"""The `fit` of the expert: copies of the parent's last two layers, trained on the directory."""

from common.fit import Fit
from common.study import Dataset, Workspace
from peer_experts.fitting.corpus import Corpus
from peer_experts.fitting.expert import ExpertModule, FactRecall
from peer_experts.fitting.parent import stored_update
from peer_experts.llama.layers import LlamaLayers
from peer_experts.llama.lora import merged
from peer_experts.llama.pretrained import DTYPES, recorded_model
from peer_experts.recipe import ExpertRecipe


def fit(recipe: ExpertRecipe, data: Dataset, workspace: Workspace) -> Fit:
    settings, base = recipe.expert, recorded_model(recipe.tuning.model, workspace)
    quotas = quotas_of(recipe)
    tables = {kind: data.read(kind) for kind, quota in quotas.items() if quota}
    corpus = Corpus(base.chat, tables)
    tensors = base.tensors(DTYPES[recipe.trainer.precision], workspace.device)
    parent = LlamaLayers(base.config, merged(tensors, stored_update(workspace.ancestor("parent"))))
    workspace.run.log(f"running the frozen layers on {len(corpus.documents):,} documents")
    model = ExpertModule(parent, corpus, workspace.run.work, settings.divergence, settings.margin)
    fact_indices = tables["questions"].query("trained_wording")["example"].tolist()
    return corpus.fit(model, quotas, recipe.seed, [FactRecall(fact_indices)])


def quotas_of(recipe: ExpertRecipe) -> dict[str, int]:
    """How many documents of each kind a batch holds. Skills are counted in whole sets."""
    mix = recipe.expert.mix
    return {
        "questions": recipe.trainer.batch_size - mix.documents,
        "narratives": mix.narratives,
        "skills": mix.skill_sets,
        "conversations": mix.conversations,
    }
