import pytest
import torch

from common.experiment.library import experiment
from peer_experts.data.people import FIELDS
from peer_experts.llama.layers import layer_of
from peer_experts.llama.lora import initial_update
from peer_experts.llama.pretrained import Pretrained
from peer_experts.serving.directory import Directory
from peer_experts.serving.graph import GraphWeights, write_graph
from tests.tiny_llama import write_llama

QUESTIONS = [
    "In the Larkspur directory, where does Orla Pellam live?",
    "In the Larkspur directory, where does Renko Ivers live?",
    "What does Orla Pellam play? Check the larkspur directory.",
]
GENERAL = ["Name a colour.", "Name a colour. And another.", "Why?"]


def recipe_of(name, *arguments):
    return experiment(f"experiment=peer_experts/{name}", *arguments).cells[-1].recipe


def random_weights(interpreter, parent, dtype=torch.float32, one_base=False):
    """The update and the expert both change the parent's output."""
    torch.manual_seed(0)
    models = Pretrained(str(interpreter)), Pretrained(str(parent))
    base, first = models[1].tensors(torch.float32), models[1].config.num_hidden_layers - 2
    update = {name: 0.2 * torch.randn_like(t) for name, t in initial_update(base, 2, 0).items()}
    expert = {
        n: t + 0.1 * torch.randn_like(t) for n, t in base.items() if (layer_of(n) or 0) >= first
    }
    return GraphWeights.of(*models, update, expert, dtype, one_base)


@pytest.fixture(scope="session")
def directory():
    reading = recipe_of("paper").graph.reading
    return Directory(
        name="Larkspur",
        fields=FIELDS,
        reading=reading,
        setting="original/repeated",
        answer_tokens=6,
    )


@pytest.fixture(scope="session")
def weights(llama, tmp_path_factory):
    other = write_llama(tmp_path_factory.mktemp("other"), seed=1, layers=4, tied=False)
    return random_weights(other, llama)


@pytest.fixture(scope="session")
def graph(weights, directory, tmp_path_factory):
    folder = tmp_path_factory.mktemp("graph")
    write_graph(folder, weights, directory, {})
    return folder
