"""The race checker against a graph search over every pair of accesses, on small random programs.

The oracle shares nothing with the checker. It lists each unit's events, draws an edge for each rule of the
hardware, and compares sets of bytes.
"""

import itertools
import random
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pytest

import ascendsim
from ascendsim import a5

UNITS = [(core, name) for core in (0, 1) for name in ("cube", "vec0", "vec1")]
PIPES = {"cube": ["S", "MTE2", "FIX"], "vec": ["S", "MTE2", "V", "MTE3"]}
HEADER = """\
def body(g):
    ub, l1 = Tensor(DT.float, [32, 16], Position.UB), Tensor(DT.float, [16, 32], Position.L1)
    l0c = Tensor(DT.float, [16, 16], Position.L0C)
"""


class Statement(NamedTuple):
    text: str
    side: str
    pipe: str
    kind: str = "work"
    flag: object = None
    reads: tuple = ()  # (memory, set of elements)
    writes: tuple = ()
    atomic: bool = False
    only: tuple | None = None  # (core, lane)


def block(row, rows, col, cols, pitch):
    return {r * pitch + c for r in range(row, row + rows) for c in range(col, col + cols)}


def random_work(rng):
    row, rows, cols = rng.randrange(6), rng.randint(1, 2), rng.randint(1, 16)
    top, left, lane, other = rng.randrange(3), rng.randrange(24), rng.randrange(2), rng.randrange(6)
    ub, gm = f"ub[{row}:{row + rows}, :]", f"g[{top}:{top + rows}, {left}:{left + cols}]"
    in_gm = (("gm", block(top, rows, left, cols, 700)),)
    padded, exact = ((("ub", block(row, rows, 0, width, 16)),) for width in (-(-cols // 8) * 8, cols))
    counted, source = ((("ub", block(r, 1, 0, cols, 16)),) for r in (row, other))
    one, column = (("ub", {row * 16 + cols - 1}),), rng.randrange(4) * 8
    l1_row = (("l1", block(row, 1, column, 8, 32)),)
    choices = [
        Statement(f"{ub} <<= {gm}", "vec", "MTE2", reads=in_gm, writes=padded),
        Statement(f"{gm} <<= {ub}", "vec", "MTE3", reads=exact, writes=in_gm),
        Statement(f"with atomic_add(): {gm} <<= {ub}", "vec", "MTE3", reads=exact, writes=in_gm, atomic=True),
        Statement(f"adds(ub[{row}:, :], ub[{other}:, :], 1.0, count={cols})", "vec", "V", reads=source, writes=counted),
        Statement(f"Var(1.0).SetValueTo(ub[{row * 16 + cols - 1}])", "vec", "S", writes=one),
        Statement(f"Var(0.0).GetValueFrom(ub[{row * 16 + cols - 1}])", "vec", "S", reads=one),
        Statement(f"{gm} <<= l0c", "cube", "FIX", writes=in_gm),
        Statement(
            f"l1[{row}:{row + 1}, {column}:] <<= g[{top}:{top + 1}, {left}:{left + 8}]",
            *("cube", "MTE2"),
            reads=(("gm", block(top, 1, left, 8, 700)),),
            writes=l1_row,
        ),
        Statement(
            f"l1[{row}:{row + 1}, {column}:] <<= ub[{other}:{other + 1}, :8]",
            *("vec", "MTE3"),
            reads=(("ub", block(other, 1, 0, 8, 16)),),
            writes=l1_row,
        ),
        Statement(
            f"ub[{row}:{row + rows}, :] <<= l0c[:{rows}, :].subblk({lane})",
            *("cube", "FIX"),
            writes=((f"vec{lane}", block(row, rows, 0, 16, 16)),),
        ),
    ]
    return rng.choice(choices)._replace(only=rng.choice([None, (0, 0), (0, 0), (0, 0), (0, 1), (1, 0)]))


def random_sync(rng, number):
    """A barrier, or a signal with the wait that takes it."""
    side = rng.choice(["cube", "vec", "vec"])
    source, target = rng.sample(PIPES[side], 2)
    cube, vec = rng.choice(PIPES["cube"]), rng.choice(PIPES["vec"])
    cube_end, vec_end = rng.choice(PIPES["cube"][1:]), rng.choice(PIPES["vec"][1:])
    kind = rng.choice(["barrier", "event", "event", "cross", "cross"])
    if kind == "barrier":
        pipe = rng.choice([*PIPES[side][1:], "ALL"])
        return [Statement(f"barrier(Pipe.{pipe})", side, pipe, "barrier")]
    if kind == "event":
        make = f"e{number} = SEvent(Pipe.{source}, Pipe.{target}); "
        return [
            Statement(f"{make}e{number}.set()", side, source, "signal", ("unit", number)),
            Statement(f"e{number}.wait()", side, target, "wait", ("unit", number)),
        ]
    ready, wait, reach, signaller, waiter = rng.choice(
        [
            ("cube_ready", "wait_cube", "core", ("cube", cube_end), ("vec", vec)),
            ("vec_ready", "wait_vec", "core", ("vec", vec_end), ("cube", cube)),
            ("intracore_allvec_ready", "intracore_allvec_wait", "core", ("vec", vec_end), ("vec", vec)),
            ("allvec_ready", "allvec_wait", "chip", ("vec", vec_end), ("vec", vec)),
            ("allcube_ready", "allcube_wait", "chip", ("cube", cube_end), ("cube", cube)),
        ]
    )
    return [
        Statement(f"{ready}({number}, Pipe.{signaller[1]})", *signaller, "signal", (reach, number)),
        Statement(f"{wait}({number}, Pipe.{waiter[1]})", *waiter, "wait", (reach, number)),
    ]


def random_program(rng):
    program = [random_work(rng) for _ in range(rng.randint(2, 8))]
    for number in range(rng.randint(0, 8)):
        at = 0
        for statement in random_sync(rng, number):
            at = rng.randint(at, min(len(program), at + 2) if at else len(program))
            program.insert(at, statement)
            at += 1
    return program


def source_of(program):
    """The text, and the line of each statement."""
    lines, numbers = HEADER.splitlines(), []
    for statement in program:
        core, lane = statement.only or (None, None)
        guard = f"GetCubeIdx() == {core}" + f" and GetSubBlockIdx() == {lane}" * (statement.side == "vec")
        lines += [f"    with {statement.side}_scope():", f"        if {guard if statement.only else True}:"]
        lines.append(f"            {statement.text}")
        numbers.append(len(lines))
    return "\n".join(lines), numbers


def runs_on(statement, unit):
    core, name = unit
    only = statement.only
    return name.startswith(statement.side) and (not only or (only[0] == core and name in ("cube", f"vec{only[1]}")))


def happens_before(program, events, waits_block_issue):
    """For each event, the events that cannot start until it is complete."""
    edges = defaultdict(list)

    def pipe_of(statement):
        blocks = statement.kind == "wait" and statement.flag[0] != "unit" and waits_block_issue
        return "S" if blocks else statement.pipe

    for event in events:
        edges["start", event].append(("end", event))
    for a, b in itertools.permutations(events, 2):
        (unit, i), (other, j) = a, b
        first, second = program[i], program[j]
        if (first.kind, second.kind) == ("signal", "wait") and first.flag == second.flag:
            if {"unit": unit == other, "core": unit[0] == other[0], "chip": True}[first.flag[0]]:
                edges["end", a].append(("end", b))
        if unit != other or i > j:
            continue
        same_pipe, holds = pipe_of(first) == pipe_of(second), first.kind in ("wait", "barrier")
        if pipe_of(first) in ("S", "ALL") or same_pipe:
            edges["start", a].append(("start", b))
        if pipe_of(first) in ("S", "ALL") and (holds or first.reads):
            edges["end", a].append(("start", b))
        if (same_pipe and (holds or second.kind == "barrier")) or second.pipe == "ALL":
            edges["end", a].append(("start", b))
        if same_pipe and second.kind == "signal":  # it fires late, but does not hold its pipe
            edges["end", a].append(("end", b))

    def reach(event):
        seen, stack = set(), [("end", event)]
        while stack:
            fresh = set(edges[stack.pop()]) - seen
            seen |= fresh
            stack += fresh
        return {other for phase, other in seen if phase == "start"}

    return {event: reach(event) for event in events}


def brute_force(program, waits_block_issue, in_order):
    events = [(unit, i) for unit in UNITS for i, statement in enumerate(program) if runs_on(statement, unit)]
    before = happens_before(program, events, waits_block_issue)

    def touched(event, accesses):
        core, name = event[0]
        return {("gm" if m == "gm" else (core, name if m == "ub" else m), at) for m, cells in accesses for at in cells}

    races = set()
    for a, b in itertools.combinations([event for event in events if program[event[1]].kind == "work"], 2):
        first, second = program[a[1]], program[b[1]]
        if b in before[a] or a in before[b] or (a[0] == b[0] and first.pipe == second.pipe and first.pipe in in_order):
            continue
        both_write = set() if first.atomic and second.atomic else touched(a, first.writes) & touched(b, second.writes)
        mixed = (touched(x, program[x[1]].writes) & touched(y, program[y[1]].reads) for x, y in ((a, b), (b, a)))
        if both_write or any(mixed):
            races.add(frozenset((a[1], b[1])))
    return races


@pytest.mark.parametrize("seeds", [range(80), pytest.param(range(80, 1000), marks=pytest.mark.slow)])
def test_the_same_pairs_of_lines_race(seeds, tmp_path):
    chips = [
        ascendsim.load_device("351x", **{"sync.wait_blocks_issue": blocks, "vector.orders_itself": False})
        for blocks in (False, True)
    ]
    outcomes = set()
    for seed in seeds:
        program, blocks, v_barriers = random_program(random.Random(seed)), seed % 2, seed % 3 == 0
        text, lines = source_of(program)
        path, names = tmp_path / f"kernel_{seed}.py", dict(vars(a5))
        path.write_text(text)
        exec(compile(text, str(path), "exec"), names)
        result = ascendsim.simulate(
            a5.kernel(names["body"]),
            np.zeros((4, 700), np.float32),
            device=chips[blocks],
            cores=2,
            check_v_barriers=v_barriers,
        )
        races = (diagnostic for diagnostic in result.diagnostics if diagnostic.code == "race")
        found = {frozenset(lines.index(where.line) for where in race.locations) for race in races}
        assert found == brute_force(program, blocks, ("S",) if v_barriers else ("S", "V")), f"seed {seed}\n{text}"
        outcomes.add(bool(found))
    assert outcomes == {False, True}


@pytest.mark.parametrize(("longest", "races"), [(32, 0), (33, 1), (40, 8)])
def test_a_call_of_many_lengths_is_still_judged_to_the_byte(longest, races):
    @a5.kernel(mode="vec", block_dim=1)
    def body(out):
        tile = a5.Tensor(a5.DT.float, [1, 64], a5.Position.UB)
        out[:] <<= tile[:, 32:]
        for count in a5.range(1, longest + 1):
            a5.dup(tile, 1.0, count=count)
        return []

    found = ascendsim.simulate(body, np.zeros(32, np.float32)).diagnostics
    assert sum(diagnostic.count for diagnostic in found) == races
