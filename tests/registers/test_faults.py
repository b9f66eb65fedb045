"""What goes wrong in register functions, and what the author is told."""

import numpy as np
import pytest
from support.registers import launch, source_lines, values

import ascendsim
from ascendsim import KernelError, a5
from ascendsim.a5 import DT, Algo, MaskReg, MaskType, Reg, RegList, Var, VfPipe, vf

X = np.ones((4, 64), np.float32)


def loaded(view):
    reg = Reg(view.dtype)
    reg <<= view
    return reg


@vf
def round_trip(x, y, *, barrier):
    a, b = loaded(x), Reg(DT.float)
    y[64] <<= a * 2
    if barrier:
        a5.vf_barrier(*barrier)
    b <<= y[72].single()
    x <<= a + b


@pytest.mark.parametrize("barrier", [None, (VfPipe.LOAD, VfPipe.STORE)])
@pytest.mark.parametrize("mode", ["full", "timing"])
def test_a_load_may_overtake_a_store(barrier, mode):
    (race,) = launch(lambda x, y: round_trip(x, y, barrier=barrier), X, X, mode=mode).diagnostics
    store, load = (location.line for location in race.locations)
    assert (race.code, race.severity) == ("race", "warning")
    assert source_lines(race) == ["y[64] <<= a * 2", "b <<= y[72].single()"]
    assert race.message == (
        f"inside a register function, the load at line {load} can overtake the store at line {store}, and both "
        "touch byte 288 of `u1`. Put vf_barrier(VfPipe.STORE, VfPipe.LOAD) between them"
    )


def test_the_barrier_mends_it():
    assert values(lambda x, y: round_trip(x, y, barrier=(VfPipe.STORE, VfPipe.LOAD)), X, X)[0][0, 0] == 3


@pytest.mark.parametrize("fenced", [False, True])
def test_a_store_may_overtake_a_load_that_it_does_not_need(fenced):
    @vf
    def move_and_clear(x, y):
        zero = Reg(DT.float)
        zero <<= 0
        y <<= loaded(x)
        if fenced:
            a5.vf_barrier(VfPipe.LOAD, VfPipe.STORE)
        x <<= zero

    mends = [d.message.split(". ")[-1] for d in launch(move_and_clear, X, X).diagnostics]
    assert mends == ([] if fenced else ["Put vf_barrier(VfPipe.LOAD, VfPipe.STORE) between them"])


def test_order_carries_through_ub_and_a_barrier():
    @vf
    def subtract_maximum(x, top):
        top <<= loaded(x).cmax().single_value()
        a5.vf_barrier(VfPipe.STORE, VfPipe.LOAD)
        r = Reg(DT.float)
        r <<= top.single()
        x <<= loaded(x) - r

    assert not values(subtract_maximum, X[0], X[0])[0].any()


def test_the_footprint_is_exact():
    @vf
    def clear(x, count):
        mask, zero = MaskReg(DT.float), Reg(DT.float)
        mask <<= count
        zero <<= 0
        a5.reg_to_ub(x, zero, 2, mask)

    def codes(count, column):
        @a5.kernel
        def unsynchronised(g: a5.GMTensor):
            x = a5.Tensor(DT.float, [1, 128], a5.Position.UB)
            x[:, column : column + 8] <<= g[0:1, 0:8]
            clear(x, count)

        return [d.code for d in ascendsim.simulate(unsynchronised, X, cores=1).diagnostics]

    assert codes(64, 8) == codes(8, 16) == []
    with pytest.warns(UserWarning, match="race"):
        assert codes(9, 16) == ["race"]


@vf
def increment(x, count):
    r = Reg(DT.float)
    for i in a5.range(count):
        r <<= x[i * 64]
        x[i * 64] <<= r + 1


def test_running_past_the_view_warns_and_happens():
    result = launch(lambda x: increment(x[0:2, :], 3), X)
    assert result.outputs[0][:, 0].tolist() == [2, 2, 2, 1]
    assert [(d.code, *source_lines(d)) for d in result.diagnostics] == [
        ("out-of-bounds", "r <<= x[i * 64]"),
        ("out-of-bounds", "x[i * 64] <<= r + 1"),
    ]


def test_running_past_the_allocation_fails_at_the_inner_line():
    with pytest.raises(KernelError, match="load covers bytes 1024 to 1280 of `u0`, which has 1024") as caught:
        launch(increment, X, scalars=(5,))
    assert source_lines(caught.value.diagnostics[0]) == ["r <<= x[i * 64]", "function(*views, *scalars)"]


def test_a_masked_tail_may_end_with_the_allocation():
    @vf
    def function(x, count):
        mask, r = MaskReg(DT.float), Reg(DT.float)
        for i in a5.range(2):
            mask <<= count
            r <<= mask * x[i * 64]
            a5.reg_to_ub(x[i * 64], r + 1, mask=mask)

    assert set(values(function, np.ones(72, np.float32), scalars=(72,))[0]) == {2}


@pytest.mark.parametrize(
    "device", ["a2", ascendsim.load_device("351x", registers={"enabled": False})], ids=["a2", "off"]
)
def test_a_device_without_the_unit_refuses_with_the_way_round(device):
    with pytest.raises(KernelError, match=r"unsupported.*increment: .* no register vector unit.* on UB tensors"):
        launch(increment, X, scalars=(1,), device=device)


def nested_loops(x):
    r = loaded(x)
    for _ in a5.range(60_000):
        for _ in a5.range(60_000):
            pass
    x <<= r


def wild_gather(x):
    index = Reg(DT.int)
    index.arange(200)
    Reg(DT.float).ub_gather(x, index.reinterpret(DT.uint32))


@pytest.mark.parametrize(
    ("body", "code", "text"),
    [
        (lambda x: loaded(x[4]), "alignment", "starts 16 bytes past a 32-byte boundary"),
        (lambda x: loaded(x[-8]), "out-of-bounds", "covers bytes -32 to 224"),
        (lambda x: loaded(x[4:5, :]), "out-of-bounds", "indexed with 4:5, but its size is 4"),
        (lambda x: loaded(x[Var(1) // Var(0)]), "operand", "divided by zero"),
        (lambda x: [loaded(x) for _ in a5.range(1 << 16)], "limit", "counts in 16 bits"),
        (nested_loops, "limit", "over 400,000 instructions"),
        (wild_gather, "out-of-bounds", "lane 56 has index 256"),
        (lambda x: a5.bar_all(), "unsupported", "cannot run inside the register function"),
        (lambda x: a5.exp(x, x), "unsupported", "cannot run inside the register function"),
        (lambda x: a5.add(loaded(x), loaded(x), x), "operand", "Load the view first"),
        (lambda x: a5.add(loaded(x), loaded(x), Reg(DT.int)), "operand", "needs one dtype"),
        (lambda x: a5.exp(loaded(x), loaded(x), MaskReg(DT.half)), "operand", "same number of lanes"),
        (lambda x: a5.exp(Reg(DT.int), Reg(DT.int)), "unsupported", "exp takes half, float"),
        (lambda x: Reg(DT.half).__ilshift__(x), "operand", "widening load or a narrowing store"),
        (lambda x: Reg(DT.int).__ilshift__(loaded(x)), "operand", "needs one dtype"),
        (lambda x: [RegList(DT.float, 2)[i] for i in a5.range(2)], "operand", "with `unroll`"),
        (lambda x: bool(loaded(x) > 0), "operand", "cannot steer an `if`"),
        (lambda x: MaskReg(DT.float, MaskType.ALL).__ilshift__(loaded(x)), "operand", "expected a MaskReg"),
    ],
)
def test_mistakes(body, code, text):
    @vf
    def function(x):
        body(x)

    with pytest.raises(KernelError, match=text) as caught:
        launch(function, X)
    (error,) = caught.value.diagnostics
    assert error.code == code
    assert error.locations[0].file == __file__ or body is nested_loops


def test_registers_exist_only_inside_a_function():
    with pytest.raises(KernelError, match="Move this into a function marked @vf"):
        launch(loaded, X)


def test_a_register_that_nothing_wrote():
    @vf
    def function(x):
        total = Reg(DT.float)
        x <<= total + loaded(x)

    (warning,) = launch(function, X).diagnostics
    assert warning.code == "undefined-data"
    assert warning.message.startswith("register `total` is read before anything is written to it")


def test_too_many_live_registers_get_a_note():
    @vf
    def function(x):
        regs = RegList(DT.float, 40)
        regs <<= x
        x <<= regs

    (note,) = launch(function, np.ones((40, 64), np.float32)).diagnostics
    assert (note.severity, note.message.split(",")[0]) == ("note", "function keeps 40 registers alive")


@pytest.mark.parametrize(("dtype", "expected"), [(np.int16, 32767), (np.float16, np.inf)])
def test_a_row_sum_beyond_its_type(dtype, expected):
    @vf
    def function(x):
        x <<= loaded(x).cadd()

    result = launch(function, np.full(128, 1000, dtype))
    assert result.outputs[0][0, 0] == expected
    assert [source_lines(d) for d in result.diagnostics if d.code == "overflow"] == [["x <<= loaded(x).cadd()"]]


def test_a_nan_is_traced_to_its_line():
    @vf
    def function(x):
        r = Reg(DT.float)
        r <<= float("-inf")
        x[64] <<= r
        r <<= r - r
        x <<= r.exp()

    (warning,) = launch(function, X).diagnostics
    assert (warning.code, source_lines(warning)[0]) == ("non-finite", "r <<= r - r")


@pytest.mark.parametrize("on_registers", [False, True])
@pytest.mark.parametrize(
    ("algo", "expected"),
    [
        (None, -np.inf),
        (Algo.INTRINSIC, -np.inf),
        (Algo.PRECISION_1ULP_FTZ_TRUE, -np.inf),
        (Algo.PRECISION_1ULP_FTZ_FALSE, -92.1034),
    ],
)
def test_ln_of_a_subnormal(algo, expected, on_registers):
    function = vf(lambda x: a5.reg_to_ub(x, loaded(x).ln(algo))) if on_registers else lambda x: a5.ln(x, x, algo=algo)
    assert launch(function, np.full(64, 1e-40, np.float32)).outputs[0][0, 0] == pytest.approx(expected)


@pytest.mark.parametrize(("dtype", "tiny"), [(np.float32, 2.0**-126), (np.float16, 2.0**-14)])
def test_only_the_slow_instructions_flush_their_results(dtype, tiny):
    @vf
    def function(x, y):
        two = loaded(y)
        x <<= loaded(x) / two
        y <<= two * (tiny / 4) * 0.5

    x, y = values(function, np.resize(dtype([tiny, 2 * tiny]), 128), np.full(128, 2, dtype))
    assert (x[0], x[1], y[0]) == (0, tiny, tiny / 4)


def test_a_comparison_is_named_in_words_when_it_is_no_register():
    @vf
    def keep_signs(x):
        reg = loaded(x)
        reg <<= reg > 0

    with pytest.raises(KernelError, match="expected a Reg, not a mask, such as a comparison gives"):
        launch(keep_signs, X)


@pytest.mark.parametrize("reloaded", [False, True])
def test_rebinding_a_register_carries_nothing_to_the_next_pass(reloaded):
    @vf
    def double(x, y):
        total = loaded(x)
        for row in a5.range(4):
            if reloaded:
                total <<= x[row * 64]
            total = total * 2
            y[row * 64] <<= total

    assert [found.code for found in launch(double, X, X).diagnostics] == ([] if reloaded else ["rebound-name"])
