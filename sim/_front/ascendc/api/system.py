"""A unit's state as a whole, and the mistakes that the runtime finds."""

from ...._diagnostics import kernel_error
from ...._isa.machine import Pipe
from ...._ops.sync import barrier
from ..calls import Call, Tensor, api


@api("InitSocState")
def reset_state(call: Call) -> None:
    call.settings = {setting: value for setting, value in call.settings.items() if setting.lasts}


@api("next block")
def next_block(call: Call) -> None:
    call.emit(barrier, pipe=Pipe.ALL)
    call.settings.clear()


@api("fail")
def fail(call: Call, code: str, message: str) -> None:
    raise kernel_error(code, message, call.location)


@api("no free buffer")
def no_free_buffer(call: Call, first: Tensor) -> None:
    queue = first.buffer
    raise kernel_error(
        "deadlock",
        f"AllocTensor waits for ever: {'the one buffer' if queue.slots == 1 else f'each of the {queue.slots} buffers'} "
        f"of `{queue.name}` is taken. Call FreeTensor when a tensor is done with, or give InitBuffer more buffers",
        call.location,
        queue.location,
    )


@api("no event id")
def no_event_id(call: Call, event: str) -> None:
    raise kernel_error(
        "limit",
        f"all 8 ids of {event} are taken. Each queued tensor and each freed buffer holds one. Use fewer buffers at "
        "this position, call FreeAllEvent on a queue that is done, or release an id with ReleaseEventID",
        call.location,
    )


@api("GetSystemCycle")
def system_cycle(call: Call) -> None:
    call.report("no-effect", "gives 0 here, because time is worked out afterwards. The report has the cycles", "note")


@api("declare")
def declare(call: Call, tensor: Tensor) -> None:
    """Its buffer is known from here on."""
