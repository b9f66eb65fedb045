"""Each distinct operator of an export beside its prediction and the chip's floor."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ..._device import Device, load_device
from ..._diagnostics import UsageError
from ..._isa.placeholder import as_dtype
from ..._tools.finder import find_model
from ..predict import Prediction, Progress, device_for, operator_of, predict_all
from ..report import Comparison, Skipped, Validation
from ..rows import Launch, Pairs, Row
from ..sheet import Header, Sheet, letters
from ..validate import select
from .board import Board, board_of
from .export import Operator, read_operators
from .operators import problem_of
from .problem import Problem
from .tensors import Tensor, Unknown, tensors_of

MOST_SIMULATED = 500
_CUBE_FAMILIES = ("matmul", "attention", "attention_backward", "mla")
_CORES = ("aicore", "aiv", "mix", "vector", "cube")  # how the names of the AI core's tasks start
_IMPOSSIBLE = 100  # times quicker than its floor, an operator did not do the work that its shapes suggest


@dataclass
class Entry:
    """What is known of one operator."""

    operator: Operator
    row: Row
    assumed: list[str] = field(default_factory=list)
    floor_us: float | None = None
    reason: str = ""  # why it has no prediction
    compared: Comparison | None = None

    @property
    def to_win_us(self) -> float | None:
        """Over all its launches, if each took only the floor."""
        floor_us = self.floor_us
        return None if floor_us is None else sum(max(time_us - floor_us, 0) for time_us in self.operator.times_us)

    def to_json(self) -> dict[str, Any]:
        operator, launch = self.operator, self.row.launch
        return {
            "type": operator.signature.type,
            "name": operator.name,
            "line": operator.line,
            "input_shapes": operator.signature.input_shapes.strip('"'),
            "keys": keys_of(launch) if launch.family else None,
            "launches": len(operator.times_us),
            "total_us": operator.total_us,
            "floor_us": self.floor_us,
            "to_win_us": self.to_win_us,
            "assumed": self.assumed,
        }


class Kind(NamedTuple):
    """All operators of one type."""

    type: str
    launches: int
    total_us: float
    to_win_us: float | None


@dataclass(frozen=True)
class Profile(Validation):
    """A row is a distinct operator, and its measured time is the median."""

    device: Device
    entries: list[Entry]  # the most to win first, and then the longest

    @property
    def kinds(self) -> list[Kind]:
        groups = defaultdict(list)
        for entry in self.entries:
            groups[entry.operator.signature.type].append(entry)
        kinds = []
        for name, group in groups.items():
            wins_us = [win_us for entry in group if (win_us := entry.to_win_us) is not None]
            times_us = [time_us for entry in group for time_us in entry.operator.times_us]
            kinds.append(Kind(name, len(times_us), sum(times_us), sum(wins_us) if wins_us else None))
        return sorted(kinds, key=lambda kind: (-(kind.to_win_us or 0), -kind.total_us))

    @property
    def pairs(self) -> list[tuple[Comparison, Comparison]]:
        """An export has no rival schedules to put in order."""
        return []

    def to_json(self) -> dict[str, Any]:
        document, by_id = super().to_json(), {entry.row.id: entry for entry in self.entries}
        for row in (*document["rows"], *document["skipped"]):
            row |= by_id[row["id"]].to_json()
        chip = {key: getattr(self.device, key) for key in ("name", "cube_cores", "clock_mhz")}
        return document | {"device": chip, "ranking": [kind._asdict() for kind in self.kinds]}


def keys_of(launch: Launch) -> str:
    """As `ascendsim run` takes them."""
    pairs = *launch.shape, ("dtype", launch.dtype), *launch.schedule
    words = ["implementation=vendor"] * launch.is_vendor + [f"cube_cores={launch.cube_cores}"] * bool(launch.cube_cores)
    return " ".join([operator_of(launch), *map("=".join, pairs), *words])


def validate_export(
    sheet: Sheet,
    header: Header,
    device: str | None,
    ids: Iterable[str] | None,
    jobs: int | None,
    progress: Progress | None,
) -> Profile:
    """The arguments are those of `validate`."""
    operators = read_operators(sheet, header)
    board = _board_device(board_of(operators), None if device is None else load_device(device), sheet.notes)
    return profile_of(select(operators, ids), board, jobs, progress)


def _board_device(board: Board, chosen: Device | None, notes: list[str]) -> Device:
    """As a row of a table does, the export keeps its own core count and clock."""
    if chosen is None:
        names = ", ".join(chip.name for chip in board.chips)
        shown = (
            f"It shows {board}, and these have as many cores: {names}" if names else "`ascendsim devices` lists them"
        )
        raise UsageError(f"an msprof export does not name its chip. Add --device. {shown}")
    if changes := board.changes_to(chosen):
        notes.append(f"the export shows {board}. All else, such as the speed of its memory, is {chosen.name}'s")
    elif board.cube_cores:
        notes.append(f"the export shows {board}, which no {chosen.arch} chip has. Is {chosen.name} the right device?")
    else:
        notes.append(f"the export does not show the count of cores or the clock, so they are {chosen.name}'s")
    return load_device(chosen, **{key: value for key, value in changes.items() if value != getattr(chosen, key)})


def profile_of(operators: Sequence[Operator], device: Device, jobs: int | None, progress: Progress | None) -> Profile:
    entries = [_entry(operator, device) for operator in operators]
    totals_us: dict[Launch, float] = defaultdict(float)
    for entry in entries:
        if not entry.reason:
            totals_us[_for_model(entry.row.launch)] += entry.operator.total_us
    launches = sorted(totals_us, key=lambda launch: -totals_us[launch])[:MOST_SIMULATED]
    runs = [(launch, device_for(launch, device, {})) for launch in launches]
    outcomes = dict(zip(launches, predict_all(runs, jobs, progress), strict=True))
    passed_over = f"only the {MOST_SIMULATED} that take the most time are simulated. Choose it with --id"
    for entry in entries:
        outcome = entry.reason or outcomes.get(_for_model(entry.row.launch), passed_over)
        if isinstance(outcome, Prediction):
            entry.compared = Comparison(entry.row, device, outcome)
        else:
            entry.reason = outcome
    entries.sort(key=lambda entry: (-(entry.to_win_us or 0), -entry.operator.total_us))
    rows = [entry.compared for entry in entries if entry.compared]
    return Profile(rows, [Skipped(entry.row, entry.reason) for entry in entries if entry.reason], device, entries)


def _for_model(launch: Launch) -> Launch:
    """A launch's keys are in lower case, but people know them as M and Skv."""
    return replace(launch, shape=tuple((key.lower(), value) for key, value in launch.shape))


def _entry(operator: Operator, device: Device) -> Entry:
    cells, no_launch = operator.signature, Launch("", "", "", (), (), "")
    entry = Entry(
        operator, Row(operator.id, operator.line, no_launch, operator.measured_us, operator.ratios, "", False)
    )
    core = letters(cells.core)
    try:
        if not core.startswith(_CORES) and core not in ("", "na"):
            raise Unknown(f"it ran on {cells.core[:40]}, not on the AI cores")
        inputs = tensors_of(cells.input_shapes, cells.input_types, cells.input_formats)
        outputs = tensors_of(cells.output_shapes, cells.output_types, cells.output_formats)
        entry.floor_us = _streaming_floor_us(operator, inputs, outputs, device)
        problem = problem_of(cells.type, inputs, outputs)
        kind = "vendor" if problem.is_vendor else "profiled"  # no schedule in an export is known
        cores = operator.cores if 0 < operator.cores < device.cube_cores else None
        launch = Launch(problem.family, "", problem.dtype, *_pairs(problem), "msprof", cores, implementation=kind)
        floor_us = _floor_us(launch, outputs, device)
        if floor_us > _IMPOSSIBLE * operator.measured_us:
            entry.floor_us = None
            raise Unknown("it took far less time than its shapes need")
        entry.row, entry.assumed = replace(entry.row, launch=launch, scored=problem.is_certain), problem.assumed
        entry.floor_us = floor_us
    except (Unknown, UsageError) as why:
        entry.reason = str(why).partition(" Choose from")[0]
    return entry


def _pairs(problem: Problem) -> tuple[Pairs, Pairs]:
    shape, schedule = (tuple((key, str(keys[key])) for key in keys) for keys in (problem.shape, problem.schedule))
    return shape, schedule


def _hbm_us(input_bytes: float, outputs: Sequence[Tensor], device: Device) -> float:
    """Outputs may stay in L2, as far as they fit."""
    spilled_bytes = max(sum(x.size_bytes for x in outputs) - device.gm.l2_bytes, 0)
    return (input_bytes + spilled_bytes) / device.gm.hbm_read_tbps / 1e6


def _floor_us(launch: Launch, outputs: Sequence[Tensor], device: Device) -> float:
    """The longer of the useful FLOPs at the cube's peak and the tensors' bytes at HBM's."""
    model = find_model(operator_of(launch))
    problem, _ = model.parse(dict((*launch.shape, *launch.schedule), dtype=launch.dtype))
    if (input_bytes := model.input_bytes(problem)) > device.gm.hbm_bytes:
        raise Unknown(f"its inputs do not fit the memory of {device.name}")
    peak_tflops = device.peak_tflops(as_dtype(launch.dtype).name) * (launch.family in _CUBE_FAMILIES)
    return max(_hbm_us(input_bytes, outputs, device), model.flops(problem) / peak_tflops / 1e6 if peak_tflops else 0)


def _streaming_floor_us(
    operator: Operator, inputs: Sequence[Tensor], outputs: Sequence[Tensor], device: Device
) -> float | None:
    """For a vector operator that seems to read all of its inputs. A slice or a gather does not."""
    largest = max((x.size for x in outputs if x.shape), default=0)
    if operator.side != "vec" or not largest or any(x.size > largest for x in inputs):
        return None
    floor_us = _hbm_us(sum(x.size_bytes for x in inputs), outputs, device)
    return floor_us if floor_us <= operator.measured_us else None
