"""All that a study's `train` and `predict` import: fits, samplers, callbacks and shared models.

docs/reference.md describes each name.
"""

from common.callbacks.budget import BudgetRecord
from common.callbacks.mastery import MasteryGate
from common.callbacks.selection import ObservedCellSelection
from common.launch.cards import tried_device
from common.models.block import Block
from common.models.decoder import Decoder, DecoderSize, Span
from common.models.initialisation import draw, initialise
from common.models.linear import FLOP_FORMULAS, Linear
from common.models.low_rank import LowRankUpdate
from common.models.primitive import Architecture, Layout, PrimitiveNetwork, Rows
from common.models.reader import StatementReader
from common.models.sharing import SharedModules
from common.models.symbolic import Atom, Rule, SymbolicOracle
from common.models.text import CHUNK, Alphabet, answered, span_of
from common.models.text_task import ExactMatch, TextDecoder, TextTask
from common.training.bf16 import has_native_bf16
from common.training.callback import MemberCallback
from common.training.dropout import Dropout
from common.training.fit import Batch, Fit, NoTraining
from common.training.memory import keep_freed_memory
from common.training.process import prepare_process
from common.training.sampler import BalancedSampler
from common.training.standalone import train_in_folder

__all__ = [
    "CHUNK",
    "FLOP_FORMULAS",
    "Alphabet",
    "Architecture",
    "Atom",
    "BalancedSampler",
    "Batch",
    "Block",
    "BudgetRecord",
    "Decoder",
    "DecoderSize",
    "Dropout",
    "ExactMatch",
    "Fit",
    "Layout",
    "Linear",
    "LowRankUpdate",
    "MasteryGate",
    "MemberCallback",
    "NoTraining",
    "ObservedCellSelection",
    "PrimitiveNetwork",
    "Rows",
    "Rule",
    "SharedModules",
    "Span",
    "StatementReader",
    "SymbolicOracle",
    "TextDecoder",
    "TextTask",
    "answered",
    "draw",
    "has_native_bf16",
    "initialise",
    "keep_freed_memory",
    "prepare_process",
    "span_of",
    "train_in_folder",
    "tried_device",
]
