"""The cost of a call, against arithmetic on the device's figures and against published times."""

import pytest

import ascendsim
from ascendsim import a5
from ascendsim.a5 import DT, Algo, Reg, VfPipe, vf

DEVICE = ascendsim.load_device("351x")
UNIT, LATENCY = DEVICE.registers, DEVICE.registers.latency_cycles


def cycles(function, *scalars):
    """What a call adds behind an independent one, whose drain it overlaps."""

    @a5.kernel
    def twice():
        x, y, z, w = (a5.Tensor(DT.float, [170, 64], a5.Position.UB) for _ in range(4))
        function(x, y, z, *scalars)
        function(x, y, w, *scalars)

    trace = ascendsim.simulate(twice, cores=1, mode="timing").trace
    first, second = trace[trace.unit == "vec0"].end
    return second - first


def per_pass(body):
    @vf
    def loop(x, y, z, passes):
        carried, other = Reg(DT.float), Reg(DT.float)
        carried <<= x
        other <<= y
        for _ in a5.range(passes):
            body(carried, other, x, z)
        z <<= carried

    return (cycles(loop, 200) - cycles(loop, 100)) / 100


def times(count, body):
    return lambda *args: [body(*args) for _ in range(count)]


SLOW = 64 / UNIT.slow_elements_per_cycle


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (lambda c, o, x, z: a5.mul(c, c, o), LATENCY["mul"]),
        (lambda c, o, x, z: a5.exp(c, c), LATENCY["exp"]),
        (lambda c, o, x, z: a5.cadd(c, c), LATENCY["reduce_sum"]),
        (lambda c, o, x, z: a5.add(c, c, o), UNIT.forward_cycles),
        (times(4, lambda c, o, x, z: a5.mul(c, o, o)), 4 / UNIT.issue_width),
        (times(4, lambda c, o, x, z: a5.cmax(c, o)), 4),
        (times(4, lambda c, o, x, z: a5.exp(c, o)), 4 * SLOW / UNIT.issue_width),
        (
            times(4, lambda c, o, x, z: a5.exp(c, o, algo=Algo.PRECISION_1ULP_FTZ_FALSE)),
            4 * SLOW / UNIT.issue_width * DEVICE.vector.keep_subnormals_factor,
        ),
        (times(4, lambda c, o, x, z: a5.ub_to_reg(c, x)), 4 / UNIT.ub_ports),
        (times(4, lambda c, o, x, z: a5.reg_to_ub(z, o)), 4 / UNIT.store_ports),
        (lambda c, o, x, z: a5.reg_to_ub(z, o, blk_stride=DEVICE.vector.bank_groups), 8),
        (lambda c, o, x, z: a5.reg_to_ub(z, o, blk_stride=DEVICE.vector.bank_groups + 1), 1),
        (
            lambda c, o, x, z: (a5.ub_to_reg(c, x), a5.reg_to_ub(z, c), a5.vf_barrier(VfPipe.STORE, VfPipe.LOAD)),
            LATENCY["load"] + LATENCY["store"],
        ),
    ],
)
def test_steady_cycles_per_pass(body, expected):
    assert per_pass(body) == expected


@vf
def add(x, y, z, count):
    a, b = Reg(DT.float), Reg(DT.float)
    for i in a5.range(count):
        a <<= x[i * 64]
        b <<= y[i * 64]
        z[i * 64] <<= a + b


def test_a_short_call_is_start_up_and_latencies():
    assert cycles(add, 0) == UNIT.startup_cycles
    assert cycles(add, 1) == UNIT.startup_cycles + LATENCY["load"] + LATENCY["add"] + 1


@vf
def gelu(x, _, z, count):
    a = Reg(DT.float)
    for i in a5.range(count):
        a <<= x[i * 64]
        z[i * 64] <<= a / (((a * a * a * 0.044715 + a) * -1.595769).exp() + 1.0)


# Vector pipe times on a 950PR, from the add_high_performance and gelu_high_performance samples of asc-devkit.
@pytest.mark.parametrize(("function", "registers", "measured"), [(add, 32, 95), (add, 170, 381), (gelu, 128, 854)])
def test_published_times(function, registers, measured):
    assert cycles(function, registers) == pytest.approx(measured, rel=0.1)
