import numpy as np
import pytest
from support.bound_kernels import COLS, ROWS, multiply, stream

import ascendsim
from ascendsim import Placeholder, UsageError
from ascendsim.a2 import *
from ascendsim.models import flash_attention


def attention(device="a2", sq=512, skv=1024, **options):
    q, kv = Placeholder((1, 1, sq, 128), "fp16"), Placeholder((1, 1, skv, 128), "fp16")
    return flash_attention.run(q, kv, kv, device=device, **{"mode": "timing", "cores": 3} | options)


RUNS = {
    "attention on a2": attention,
    "causal attention on 351x": lambda: attention("351x", causal=True),
    "a window": lambda: attention(trace_window=(4000, 9000)),
    "an estimate": lambda: stream(400_000, mode="estimate", cores=2),
    "vector only": stream,
    "cube only": multiply,
}


@pytest.fixture(scope="module", params=RUNS)
def result(request):
    return RUNS[request.param]()


def test_the_critical_path_sums_to_the_run(result):
    path = result.critical_path()
    assert path["cycles"].sum() == result.cycles
    assert (path["cycles"] >= path["wait_cycles"]).all() and (path["wait_cycles"] >= 0).all()


def test_busy_and_stalled_cycles_cover_every_pipe(result):
    stalled = result.stalls().groupby(["unit", "pipe"])["cycles"].sum()
    total = result.utilisation["busy_cycles"].add(stalled, fill_value=0)
    np.testing.assert_allclose(total, result.cycles, rtol=1e-9)


def test_stalls_are_the_gaps_between_rows():
    result = attention()
    trace, stalls = result.trace, result.stalls(per_core=True)
    for (core, unit, pipe), rows in trace.groupby(["core", "unit", "pipe"], observed=True):
        gaps = rows["start"].to_numpy() - np.append(0, rows["end"].to_numpy()[:-1])
        assert (gaps >= 0).all()
        own = stalls.query("core == @core and unit == @unit and pipe == @pipe and cause != 'finished'")
        assert own["cycles"].sum() == gaps.sum(), (core, unit, pipe)
    assert trace["end"].max() == result.cycles
    assert {"mutex", "buffer"} <= set(stalls["cause"])


def test_a_stall_names_the_buffer_and_the_line():
    result = stream(slots=1, repeats=2)
    worst = result.stalls().query("unit == 'vec0' and pipe == 'MTE2'").iloc[0]
    load = result.lines().query("source.str.contains('<<= x')").iloc[0]
    assert (worst["cause"], worst["what"], worst["line"]) == ("buffer", "tiles", load["line"])
    assert load["count"] == 48 and load["stall_cycles"] >= 2 * worst["cycles"] * 0.9


def test_contention_is_reported_as_slowed_cycles():
    def slowed(cores):
        return stream(40 * cores, cores=cores).stalls().query("cause == 'shared bandwidth'")["slowed_cycles"].sum()

    assert slowed(20) > 5 * slowed(1)


@pytest.mark.parametrize(
    ("run", "bound", "line"),
    [
        (multiply, "M", "mmad("),
        (lambda: stream(repeats=16), "V", "exp("),
        (lambda: stream(2000, cores=20), "GM", "<<="),
        (lambda: stream(slots=1, repeats=4), "slot", ""),
    ],
)
def test_verdicts(run, bound, line):
    verdict = run().verdict()
    assert verdict.bound == bound
    assert line in verdict.hotspots[0].source and len(verdict.hotspots) == 3
    assert str(verdict).startswith("Bound by a single slot: `tiles`" if bound == "slot" else f"Bound by {bound}")


def test_what_if_agrees_with_really_adding_the_slot():
    assert stream(slots=1, repeats=4).what_if(extra_slot="tiles").cycles == pytest.approx(
        stream(slots=2, repeats=4).cycles, rel=0.01
    )


def test_what_if_gives_a_hand_synchronised_buffer_another_token():
    def run(slots):
        @kernel
        def by_hand(x: GMTensor):
            tile = SlotBuffer(slots, DT.float, [ROWS, COLS], Position.UB)
            out = Tensor(DT.float, [ROWS, COLS], Position.UB)
            event = SEvent if slots == 1 else DEvent
            loaded, read = event(Pipe.MTE2, Pipe.V), event(Pipe.V, Pipe.MTE2, preset=True)
            for i in range(16):
                read.wait()
                tile[i] <<= x[i * ROWS : (i + 1) * ROWS, :]
                loaded.set()
                loaded.wait()
                for _ in unroll(4):
                    exp(out, tile[i])
                read.set()

        return ascendsim.simulate(by_hand, Placeholder((16 * ROWS, COLS), "fp32"), cores=1, mode="timing")

    one, two = run(1), run(2)
    assert two.cycles < 0.75 * one.cycles
    assert one.what_if(extra_slot="tile").cycles == pytest.approx(two.cycles, rel=0.01)


def test_what_if_halves_the_pipe_that_binds_and_no_other():
    result = multiply()
    busy = result.utilisation.loc[("cube", "M"), "busy_cycles"]
    assert result.cycles - result.what_if(faster="M").cycles == pytest.approx(busy / 2, rel=0.01)
    assert result.what_if(faster="V").cycles == result.cycles
    crowded = stream(2000, cores=20)
    assert crowded.what_if(faster="hbm").cycles < 0.8 * crowded.cycles


def test_what_if_says_when_the_slot_would_not_fit():
    (note,) = stream(slots=10).what_if(extra_slot="tiles").diagnostics
    assert note.code == "capacity" and "16,384 more bytes of UB" in note.message


def test_traffic_memory_and_profile_by_hand():
    result = stream(48)
    assert result.traffic()["read_bytes"] == result.traffic()["write_bytes"] == 48 * ROWS * COLS * 4
    assert result.traffic()["l2_hit_rate"] == 0 and stream(48, l2="warm").traffic()["l2_hit_rate"] == 1
    assert result.memory_map()[["name", "address", "total_bytes"]].values.tolist() == [
        ["tiles", 0, 32768],
        ["results", 32768, 32768],
    ]
    cube = multiply()
    row = cube.profile().iloc[0]
    assert row["aic_mac_ratio"] == pytest.approx(
        cube.trace.query("pipe == 'M'").eval("end - start").sum() / cube.cycles
    )
    assert (row["aiv_vec_ratio"], row["Block Dim"], row["aic_total_cycles"]) == (0, 1, cube.cycles)


def test_trace_options_keep_the_totals():
    whole = attention()
    chosen, windowed, none = attention(trace_cores=[1]), attention(trace_window=(4000, 9000)), attention(trace=False)
    assert set(chosen.trace["core"]) == {1} and none.trace.empty
    assert len(windowed.trace) == len(whole.trace.query("end > 4000 and start < 9000"))
    for other in (chosen, windowed, none):
        assert other.cycles == whole.cycles and other.utilisation.equals(whole.utilisation)
    with pytest.raises(UsageError, match="kept none"):
        none.stalls()
    assert none.verdict().bound


def test_a_kernel_that_does_nothing_has_empty_views(tmp_path):
    result = ascendsim.simulate(kernel(lambda: None))
    assert result.cycles == 0 and result.verdict().bound == "none"
    assert result.trace.empty and result.stalls().empty and result.critical_path().empty and result.lines().empty
    result.plot_timeline(tmp_path / "t.png")
    result.to_perfetto(tmp_path / "t.json")
    assert "0 cycles" in result._repr_html_()


def test_what_if_takes_a_pipe_and_refuses_nonsense():
    result = stream(8, repeats=4)
    assert result.what_if(faster=Pipe.V).cycles == result.what_if(faster="v").cycles < result.cycles
    for options in ({"faster": ["V", "M"]}, {"faster": "V", "factor": "2"}, {"faster": "V", "factor": 1e-30}):
        with pytest.raises(UsageError):
            result.what_if(**options)


def test_a_window_that_kept_nothing_is_blamed_for_it():
    with pytest.raises(UsageError, match="Widen trace_window"):
        stream(8, trace_window=(1e8, 2e8)).stalls()


def test_a_verdict_admits_when_no_pipe_is_saturated():
    short, long = stream(4, repeats=6), stream(48, repeats=16)
    assert 0.6 < short.utilisation["ratio"].max() < 0.85 < long.utilisation["ratio"].max()
    assert ["No pipe is saturated" in run.verdict().summary for run in (short, long)] == [True, False]


def test_what_if_takes_device_keys():
    result = stream(8)
    assert result.what_if(launch_us=result.device.launch_us + 3).time_us == pytest.approx(result.time_us + 3)
    narrow = ascendsim.load_device("a2", gm__requests_in_flight=8)
    assert result.what_if(**{"gm.requests_in_flight": 8}).cycles == stream(8, device=narrow).cycles > result.cycles
    for keys, words in (({"cube_cores": 40}, "Run the kernel again"), ({"gm__l2_tpbs": 9}, "gm.l2_tbps")):
        with pytest.raises(UsageError, match=words):
            result.what_if(**keys)
