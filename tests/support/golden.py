"""The runs that tests/golden pins. `make golden` rewrites its files after a deliberate change of cycles or values."""

import hashlib
import json
import warnings
from pathlib import Path

import numpy as np
from support import tiny_kernels

import ascendsim
from ascendsim._tools.finder import find_model

FOLDER = Path(__file__).parents[1] / "golden"
DEVICES = "a2", "351x"
# Ragged sizes, with enough tiles for every slot to be used again.
MODELS = (
    "add rows=50 cols=4100 blocks=3 tile=4096",
    "add rows=9 cols=1000 dtype=bf16",
    "attention_backward B=2 H=2 Hkv=1 q_lens=70:260 kv_lens=200:150 D=64 causal=1 layout=TND blocks=3",
    "attention_backward H=1 Sq=300 Skv=520 D=192 Dv=128 dtype=bf16 blocks=1",
    "attention_scores H=2 Sq=384 Skv=512",
    "copy rows=300 cols=1100 blocks=4",
    "copy rows=300 cols=1100 dst=l1 blocks=2 passes=2",
    "flash_attention H=3 Sq=300 Skv=900",
    "flash_attention H=4 Hkv=2 Sq=520 Skv=520 D=64 causal=1 dtype=bf16",
    "flash_attention B=2 H=8 Hkv=2 Sq=1 Skv=1500",
    "flash_attention H=4 Hkv=2 q_lens=3:40 kv_lens=700:90 page=48 causal=1 window=500 lse=1 layout=TND kv_splits=2",
    "matmul M=384 N=520 K=700",
    "matmul M=256 N=256 K=512 epilogue=gelu",
    "mla B=2 H=40 Skv=300",
    "matmul M=70 N=130 K=300 batch=3 b_layout=kn",
    "matmul M=40 N=200 K=3000 split_k=5 dtype=bf16",
    "matmul M=200 N=300 K=520 dtype=int8 out=bf16 scales=token",
    "rms_norm rows=300 cols=1100 blocks=5",
    "rms_norm rows=2 cols=9001 dtype=bf16 splits=3 tile=1024",
    "rope rows=90 H=5 D=80 blocks=3",
    "softmax rows=70 cols=1000",
    "softmax rows=1 cols=100003 dtype=bf16",
    "swiglu rows=150 cols=2100 blocks=3",
    "tile_attention H=1 Sq=200 Skv=600 causal=1",
    "tile_matmul M=256 N=384 K=384",
)
ESTIMATES = ("flash_attention H=8 Sq=2048 Skv=8192", "add rows=65536 cols=16384")
RUNS = [(words, device, "full") for words in MODELS for device in DEVICES]
RUNS += [(words, device, "estimate") for words in ESTIMATES for device in DEVICES]
_TRACE_COLUMNS = ["core", "unit", "pipe", "op", "start", "end", "bytes", "cause", "pred"]


def digest(*parts):
    return hashlib.sha256(b"".join(parts)).hexdigest()[:16]


def arithmetic():
    """Differs between machines whose BLAS or numpy round differently, and whose outputs so differ in the last bit."""
    x = np.random.default_rng(0).standard_normal((128, 256), np.float32)
    return digest(*(y.tobytes() for y in (x @ x.T, x[:7] @ x.T, np.exp(x), np.tanh(x), x.sum(axis=1))))


def evaluate(words, device, mode):
    name, *pairs = words.split()
    return find_model(name).evaluate(dict(pair.split("=") for pair in pairs), device, mode)


def summary(result):
    found = {"cycles": result.cycles, "trace": digest(result.trace[_TRACE_COLUMNS].to_csv().encode())}
    if result.mode == "full":
        found["outputs"] = digest(*(output.tobytes() for output in result.outputs))
    return found


def report(name, device):
    """All that a user is told about one of the tiny kernels."""
    result = ascendsim.simulate(*tiny_kernels.LAUNCHES[name](), device=device, cores=1)
    trace = result.trace[["unit", "pipe", "op", "line", "start", "end", "cause"]].to_csv(sep="\t", index=False)
    text = "\n\n".join(map(str, [result, result.verdict(), *result.diagnostics, trace]))
    return text.replace(tiny_kernels.__file__, "tiny_kernels.py")


if __name__ == "__main__":
    warnings.simplefilter("ignore", ascendsim.KernelWarning)
    runs = {" | ".join(run): summary(evaluate(*run).result) for run in RUNS}
    lines = ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in runs.items())
    (FOLDER / "models.json").write_text(f'{{"arithmetic": "{arithmetic()}", "runs": {{\n{lines}\n}}}}\n')
    for name in tiny_kernels.LAUNCHES:
        for device in DEVICES:
            (FOLDER / f"{name}-{device}.txt").write_text(report(name, device))
