"""Exports pretrained models for `pretrained.py`, with their weights apart and PyTorch's answers.

    python benchmarks/pretrained_export.py FOLDER [distilgpt2] [smollm2] [whisper] [vit]

It downloads the models, and needs: pip install torch transformers iree-turbine
"""

import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import torch
import transformers
from iree.compiler.tools.binaries import find_tool
from iree.turbine import aot

PROMPT, NEW_TOKENS, CACHE_LENGTH = "In a small village by the sea, there lived", 20, 64
FLAGS = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=generic",
    # Otherwise an initializer makes a transposed copy of each linear layer's weights.
    "--iree-opt-aggressively-propagate-transposes",
    "--compile-to=executable-sources",
]


class SlotLayer(transformers.DynamicLayer):
    """One layer's keys and values, in tensors of a fixed length that each step writes one slot of."""

    def __init__(self, keys, values, position) -> None:
        super().__init__()
        self.keys, self.values, self.position, self.is_initialized = keys, values, position, True

    def update(self, keys, values, *_, **__):
        self.keys = self.keys.index_copy(2, self.position, keys)
        self.values = self.values.index_copy(2, self.position, values)
        return self.keys, self.values


class Decoder(torch.nn.Module):
    """One step: a token, its position and the KV cache give the logits and the new cache."""

    def __init__(self, model) -> None:
        super().__init__()
        self.body = model.base_model

    def forward(self, token, position, *tensors):
        cache = transformers.Cache(
            layers=[SlotLayer(*tensors[i : i + 2], position) for i in range(0, len(tensors), 2)]
        )
        mask = torch.where(torch.arange(CACHE_LENGTH) <= position, 0.0, -torch.inf)
        hidden = self.body(
            token,
            position_ids=position[None],
            past_key_values=cache,
            attention_mask=mask.reshape(1, 1, 1, -1),
        ).last_hidden_state
        # Both models tie their output layer to their embedding, so the file needs it once.
        logits = torch.nn.functional.linear(hidden[:, -1], self.body.get_input_embeddings().weight)
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


class FirstOutput(torch.nn.Module):
    def __init__(self, model) -> None:
        super().__init__()
        self.model = model

    def forward(self, x):
        return self.model(x)[0]


def export(module: torch.nn.Module, inputs, folder: Path, **values) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / "values.npz", **values)
    aot.externalize_module_parameters(module.eval(), external_scope="model")
    aot.save_module_parameters(folder / "weights.irpa", module)
    aot.export(module, *inputs).save_mlir(folder / "model.mlir")
    command = [find_tool("iree-compile"), "model.mlir", *FLAGS, "-o", "sources.mlir"]
    subprocess.run(command, cwd=folder, check=True)


def decoder(name: str, folder: Path) -> None:
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    prompt = transformers.AutoTokenizer.from_pretrained(name)(PROMPT, return_tensors="pt").input_ids
    tokens = model.generate(prompt, do_sample=False, max_new_tokens=NEW_TOKENS)[0, -NEW_TOKENS:]
    config = model.config
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    shape = 1, heads, CACHE_LENGTH, config.hidden_size // config.num_attention_heads
    cache = [torch.zeros(shape) for _ in range(2 * config.num_hidden_layers)]
    inputs = prompt[:, :1].clone(), torch.tensor([0]), *cache
    cache_shape = len(cache), *shape
    export(Decoder(model), inputs, folder, prompt=prompt[0], tokens=tokens, cache_shape=cache_shape)


def encoder(model, shape, folder: Path) -> None:
    module, x = FirstOutput(model).eval(), torch.randn(shape)
    export(module, [x], folder, input=x, expected=module(x))


def whisper(folder: Path) -> None:
    model = transformers.WhisperModel.from_pretrained("openai/whisper-tiny")
    encoder(model.encoder, (1, 80, 3000), folder)


def vit(folder: Path) -> None:
    model = transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    encoder(model, (1, 3, 224, 224), folder)


if __name__ == "__main__":
    exports = {
        "distilgpt2": partial(decoder, "distilbert/distilgpt2"),
        "smollm2": partial(decoder, "HuggingFaceTB/SmolLM2-135M-Instruct"),
        "whisper": whisper,
        "vit": vit,
    }
    torch.manual_seed(0)
    with torch.no_grad():
        for name in sys.argv[2:] or exports:
            exports[name](Path(sys.argv[1]) / name)
