"""A pretrained transformer, exported through IREE, against PyTorch.

It downloads the model, and needs: pip install torch transformers iree-turbine
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from iree.turbine import aot
from transformers import AutoModel, AutoTokenizer

import hal_explore as hx

NAME = sys.argv[1] if len(sys.argv) > 1 else "sentence-transformers/all-MiniLM-L6-v2"


class Encoder(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = AutoModel.from_pretrained(NAME, attn_implementation="eager").eval()

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.model(tokens).last_hidden_state


def timed(what, action):
    start = time.perf_counter()
    result = action()
    print(f"{what}: {time.perf_counter() - start:.2f} s")
    return result


if __name__ == "__main__":
    encoder, sentence = Encoder(), "Which bytes does this dispatch touch, and who wrote them?"
    tokens = AutoTokenizer.from_pretrained(NAME)(sentence, return_tensors="pt").input_ids
    expected = encoder(tokens).detach().numpy()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.mlir"
        path.write_text(str(hx.iree.sources(str(aot.export(encoder, tokens).mlir_module))))
        main = timed(f"load {path.stat().st_size / 1e6:.0f} MB", lambda: hx.load(path))["main"]
    recording = timed("record", lambda: main.record(f"1x{tokens.shape[1]}xi64"))
    timed(f"draw {len(recording.commands)} commands", recording._repr_html_)
    assert not recording.findings, recording.findings
    for device in hx.devices():
        result = timed(f"first call on {device.name}", lambda on=device: main(tokens, device=on))
        print(f"  largest difference from PyTorch: {np.abs(result - expected).max():.1e}")
        np.testing.assert_allclose(result, expected, atol=1e-4)
