"""A random Llama with a tokeniser of its own, small enough to run whole protocols in seconds."""

import json
import string

import torch
import yaml
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from common.experiment.composer import CONFIGS
from peer_experts.data.wordings import QUESTIONS

TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m['role'] }}\n{{ m['content'] }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def write_llama(folder, seed, layers, tied=True, sentencepiece=False):
    words = Tokenizer(models.BPE())
    words.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    words.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    if sentencepiece:  # as in Llama 2, which puts a space before the text
        words.normalizer = normalizers.Prepend("▁")
        words.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="never")
        words.decoder, alphabet = decoders.Metaspace(), [*string.printable, "\0"]
    trainer = trainers.BpeTrainer(
        vocab_size=700,
        special_tokens=["<|im_start|>", "<|im_end|>"],
        initial_alphabet=alphabet,
        show_progress=False,
    )
    reading = yaml.safe_load((CONFIGS / "study/peer_experts.yaml").read_text())["graph"]["reading"]
    texts = [*QUESTIONS.values(), json.dumps(reading)]
    words.train_from_iterator(texts, trainer)
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=words, eos_token="<|im_end|>", pad_token="<|im_end|>"
    )
    tokenizer.chat_template = TEMPLATE
    tokenizer.save_pretrained(folder)
    config = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=layers,
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=0.2,  # large enough that each output depends on the whole prompt
        tie_word_embeddings=tied,
        eos_token_id=tokenizer.eos_token_id,
    )
    torch.manual_seed(seed)
    LlamaForCausalLM(config).save_pretrained(folder)
    return folder
