"""Mode "auto": the most thorough mode that answers in a few seconds."""

from collections.abc import Callable

from ..modelling import Evaluation

_FULL_INSTRUCTIONS = 150_000
_FULL_FLOPS = 4e10
_FULL_GM_BYTES = 2 << 30
_FULL_INPUT_BYTES = 64 << 20
_TIMING_INSTRUCTIONS = 600_000


def run_by_size(run: Callable[[str], Evaluation], input_bytes: int | None = None) -> Evaluation:
    """`run` takes a mode. An estimate comes first, since it counts the work. `result.mode` says which mode ran last.

    input_bytes: the size of the tensors that `full` would need. None if only the time is wanted.
    """
    sized = run("estimate")
    record = sized.result._record
    if (
        input_bytes is not None
        and input_bytes <= _FULL_INPUT_BYTES
        and record.instructions <= _FULL_INSTRUCTIONS
        and sized.flops <= _FULL_FLOPS
        and record.traffic.read_bytes + record.traffic.write_bytes <= _FULL_GM_BYTES
    ):
        return run("full")
    return run("timing") if record.instructions <= _TIMING_INSTRUCTIONS else sized
