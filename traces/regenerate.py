"""Writes the saved runs in this folder, and the README's picture. Run it with `make traces`."""

from dataclasses import replace
from pathlib import Path

from ascendsim import Placeholder
from ascendsim.models import flash_attention, matmul

HERE = Path(__file__).resolve().parent


def save(result, name):
    """Saves with source paths relative to the repository, so that the file is the same on every machine."""

    def relative(file):
        return Path(file).relative_to(HERE.parent).as_posix()

    def moved(entries):
        return [entry._replace(file=relative(entry.file)) for entry in entries]

    record = result._record
    listing = {relative(file): lines for file, lines in record.listing.items()}
    result._record = replace(record, instrs=moved(record.instrs), buffers=moved(record.buffers), listing=listing)
    result.save(HERE / f"{name}.ascendsim")


q, kv = Placeholder((1, 1, 2560, 128), "fp16"), Placeholder((1, 1, 4096, 128), "fp16")
for device in ("a2", "351x"):
    result = flash_attention.run(q, kv, kv, device=device, mode="timing", trace_cores=[0])
    save(result, f"attention_{device}")
    if device == "a2":
        result.plot_timeline(HERE.parent / "docs" / "timeline.png", unit="us", window=(0, result.time_us * 0.4))

a, b = Placeholder((1280, 2048), "fp16"), Placeholder((2048, 1024), "fp16")
save(matmul.run(a, b, device="a2", mode="timing", trace_cores=[0], l1_bufs=1), "matmul_one_slot")
