import numpy as np
import pytest
from matplotlib.colors import rgb_to_hsv, to_rgb
from support.bound_kernels import COLS, ROWS, multiply, stream

import ascendsim
from ascendsim import Placeholder
from ascendsim._views.lanes import PIPE_COLOURS
from ascendsim._views.waits import WAIT_COLOURS
from ascendsim.a2 import *
from ascendsim.models import flash_attention


def needs(result, causes=("buffer", "flag", "mutex")):
    stalls = result.stalls().query("cause in @causes and unit != 'vec1'")
    return set(stalls[["pipe", "what", "needs"]].itertuples(index=False, name=None))


def test_a_writer_waits_for_a_free_slot_and_a_reader_for_data():
    assert needs(stream(8, slots=1, repeats=4)) == {
        ("MTE2", "tiles", "free slot"),
        ("V", "tiles", "data"),
        ("MTE3", "results", "data"),
    }
    assert ("FIX", "sums", "data") in needs(multiply())
    trace = stream(8, slots=1, repeats=4).trace
    assert set(trace.query("pipe == 'MTE2' and cause == 'buffer'")["needs"]) == {"free slot"}


def test_a_plain_flag_gets_its_meaning_from_the_buffers():
    @kernel(mode="vec")
    def by_hand(x: GMTensor):
        tile, out = (Tensor(DT.float, [ROWS, COLS], Position.UB) for _ in "ab")
        loaded, read = SEvent(Pipe.MTE2, Pipe.V), SEvent(Pipe.V, Pipe.MTE2, preset=True)
        for i in range(4):
            read.wait()
            tile <<= x[i * ROWS : (i + 1) * ROWS, :]
            loaded.set()
            loaded.wait()
            exp(out, tile)
            ln(out, out)  # the flag follows work that does not touch the tile
            read.set()

    result = ascendsim.simulate(by_hand, Placeholder((4 * ROWS, COLS), "fp32"), cores=1, mode="timing")
    assert {(pipe, need) for pipe, _, need in needs(result)} == {("MTE2", "free slot"), ("V", "data")}


def test_a_mutex_says_which_it_is():
    q = Placeholder((1, 1, 512, 128), "fp16")
    found = needs(flash_attention.run(q, q, q, device="351x", mode="timing", cores=1), ["mutex"])
    assert found and all((need == "free slot") == ("free" in what) and need for _, what, need in found)


def test_a_timeline_opens_on_the_core_that_ends_last_and_shows_the_launch():
    result = stream(9, cores=3, repeats=8)
    last = result.trace.loc[result.trace["end"].idxmax(), "core"]
    (ax,) = result.plot_timeline(unit="us").axes
    assert f"core {last}" in ax.get_title("left") and ax.get_xlim()[0] < 0
    assert any(text.get_text().startswith("launch") for text in ax.texts)


def test_a_dense_run_gets_a_readable_stretch():
    result = stream(400)
    whole, stretch = result.plot_timeline(unit="us", stalls=True).axes
    assert np.ptp(whole.get_xlim()) == pytest.approx(result.time_us)
    assert 290 < len(stretch.collections[0].get_paths()) < 320
    assert 0.2 < np.mean(stretch.get_xlim()) / result.time_us < 0.8
    assert len(result.plot_timeline(window=(None, None)).axes) == 1


def test_no_wait_has_the_hue_of_a_load():
    for colour in WAIT_COLOURS.values():
        hue, saturation, _ = rgb_to_hsv(to_rgb(colour))
        gaps = [abs(hue - rgb_to_hsv(to_rgb(PIPE_COLOURS[pipe]))[0]) for pipe in ("MTE2", "MTE1")]
        assert saturation < 0.2 or min(gaps) > 0.1
