"""The timeline page in Chromium, worked as a user would. Expected figures come from `Result.trace`."""

import re
import shutil
from pathlib import Path

import pytest
from support.bound_kernels import stream
from support.relay import TILES, relay

import ascendsim
from ascendsim import Placeholder
from ascendsim.a2 import kernel

pytestmark = pytest.mark.slow

HOSTILE = "</script><img src=x onerror=hacked=1><!-- __DATA__ 名"
LABELS_PX, MARGIN_PX, HEADING_PX = 138, 10, 22  # around the lanes
INK, ACCENT, EXP = (0x1B, 0x1F, 0x24), (0x1B, 0x64, 0xD1), (0x2B, 0x93, 0x48)
COUNT_PIXELS = """(canvas, [red, green, blue]) => {
  const { data } = canvas.getContext("2d").getImageData(140, 24, canvas.width - 140, canvas.height - 24);
  let count = 0;
  for (let at = 0; at < data.length; at += 4) {
    count += Math.abs(data[at] - red) + Math.abs(data[at + 1] - green) + Math.abs(data[at + 2] - blue) < 12;
  }
  return count;
}"""
WRITTEN = """async () => {
  const pens = CanvasRenderingContext2D.prototype, { fillText } = pens, written = [];
  pens.fillText = function (text, x, y) {
    const right = x + this.measureText(text).actualBoundingBoxRight;
    written.push([this.canvas.id, text, right <= this.canvas.clientWidth]);
    fillText.call(this, text, x, y);
  };
  document.getElementById("reset").click();
  await new Promise(requestAnimationFrame);
  pens.fillText = fillText;
  return written;
}"""


class Timeline:
    """One page, or one frame of a notebook. It reads only what is on the screen, once that has been drawn."""

    def __init__(self, page, frame=None):
        self.page, self.frame = page, frame or page.main_frame
        self.frame.wait_for_selector("#range:not(:empty)", state="attached")

    def __getitem__(self, selector):
        self.frame.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
        return self.frame.locator(selector)

    def text(self, selector):
        return self[selector].inner_text()

    def numbers(self, selector):
        return [float(word.replace(",", "")) for word in re.findall(r"-?\d[\d,.]*", self.text(selector))]

    def range(self):
        return self.numbers("#range")

    def span(self):
        start, end = self.range()
        return end - start

    def spot(self, time, down_px=8):
        """Where a time is on the screen; by default, in the first lane."""
        (start, end), box = self.range(), self.frame.locator("#chart").bounding_box()
        across_px = (time - start) / (end - start) * (box["width"] - LABELS_PX - MARGIN_PX)
        return box["x"] + LABELS_PX + across_px, box["y"] + HEADING_PX + down_px

    def middle(self, row, down_px=8):
        return self.spot((row.start + row.end) / 2, down_px)

    def drag(self, start, end):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=2)
        self.page.mouse.up()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def pixels(self, colour):
        return self["#chart"].evaluate(COUNT_PIXELS, colour)

    def has_pinned(self, row):
        text = self.text("#details")
        return f"{row.unit} {row['pipe']}" in text and f"{row.start:,} to {row.end:,}" in text


@pytest.fixture(scope="module")
def tab():
    playwright = pytest.importorskip("playwright.sync_api")
    path = shutil.which("chromium") or shutil.which("google-chrome") or pytest.skip("no Chromium on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=path)
        context = browser.new_context(has_touch=True, offline=True)
        context.set_default_timeout(60_000)
        yield context.new_page()
        browser.close()


@pytest.fixture
def show(tab, tmp_path):
    """Opens a result's page. Afterwards it must have raised nothing and asked for nothing but its own file."""
    problems = []
    listeners = {
        "pageerror": lambda error: problems.append(error),
        "console": lambda message: message.type == "error" and problems.append(message.text),
        "request": lambda request: request.url.startswith((tmp_path.as_uri(), "blob:")) or problems.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def open_page(result, width=1100, **options):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.html"
        result.to_html(path, **options)
        tab.set_viewport_size({"width": width, "height": 640})
        tab.mouse.move(0, 0)
        tab.goto(path.as_uri())
        return Timeline(tab)

    yield open_page
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not problems


@pytest.fixture(scope="module")
def short():
    return stream(12, slots=1, repeats=4)


@pytest.fixture(scope="module")
def wide():
    return stream(128, device="351x", cores=32)


def lane(result, pipe, unit="vec0", core=0):
    trace = result.trace
    return trace[(trace["core"] == core) & (trace["unit"] == unit) & (trace["pipe"] == pipe)]


def last_core(result):
    return result.trace.loc[result.trace["end"].idxmax(), "core"]


def test_it_opens_on_the_critical_path_and_points_to_it_from_elsewhere(show, wide):
    page, core = show(wide), last_core(wide)
    assert core and page["#core-0"].input_value() == str(core) and not page.text("#notes")
    assert "(351x)" in page.text("h1") and "critical path" in page.text("#legend")
    with_path = page.pixels(INK)
    page["#critical"].uncheck()
    assert page.pixels(INK) < with_path - 1000 and "critical path" not in page.text("#legend")
    page["#core-0"].select_option("0")
    page.press("c")
    assert f"The critical path is on core {core}" in page.text("#notes")
    page["#notes .link"].click()
    assert page["#core-0"].input_value() == str(core) and page.pixels(INK) == with_path


def test_a_dense_run_opens_on_a_stretch_and_the_whole_run_is_the_titles_time(show):
    result = stream(400)
    page = show(result)
    assert 280 < len(result.trace.query("end > {} and start < {}".format(*page.range()))) < 330
    span, box = page.span(), page["#overview"].bounding_box()
    page.page.mouse.click(box["x"] + box["width"] - MARGIN_PX - 2, box["y"] + 20)
    assert page.range() == pytest.approx([result.cycles - span, result.cycles], abs=2)
    page["#reset"].click()
    page["#unit"].select_option("µs")
    assert page.span() == pytest.approx(result.time_us, abs=0.002) and page.range()[0] < 0


def test_an_estimate_says_what_it_leaves_out(show, monkeypatch):
    result = stream(1_000_000, cores=4, mode="estimate")
    monkeypatch.setattr("ascendsim._views.page._ROWS", len(result.trace) * 0.6)
    page = show(result)
    assert page["#core-0"].input_value() == str(last_core(result))
    page["#core-0"].select_option("all")
    assert "An estimate" in page.text("#notes") and "2 of 4 cores" in page.text("#notes")


def test_a_line_marks_its_instructions_and_a_bar_shows_its_line(show, short):
    page, exps = show(short), short.trace.query("op == 'exp'")
    page["button.code:has-text('exp(results')"].click()
    assert f"48 instructions, {(exps['end'] - exps['start']).sum():,} cycles" in page.text("#marked")
    page["#next"].click()
    assert page.has_pinned(exps.iloc[0]) and "exp(results" in page.text(".code.pinned")
    page["#previous"].click()
    assert page.has_pinned(exps.iloc[-1])
    page.press("n")
    assert page.has_pinned(exps.iloc[0])
    assert page.pixels(EXP) > 1000
    page["#legend button:has-text('gm_to_ub')"].click()
    assert "12 instructions" in page.text("#marked") and page.pixels(EXP) == 0
    page["#unmark"].click()
    assert page["#marked"].is_hidden()
    page.page.mouse.click(*page.middle(lane(short, "MTE2").iloc[2]))
    assert "tiles[count] <<= x" in page.text(".code.pinned")
    page.press("m")
    assert "tiles[count] <<= x" in page.text(".code[aria-pressed=true]")


def test_a_marked_bar_shows_however_thin_it_is(show):
    page = show(stream(2000, repeats=1))
    page.press("0")
    page["#critical"].uncheck()
    assert page.pixels(EXP) == 0
    page["#legend button:has-text('exp')"].click()
    assert page.pixels(EXP) > 10_000


def test_the_legend_lists_what_is_drawn(show, short):
    page = show(short)
    assert "exp" in page.text("#legend") and "pale: odd iterations" in page.text("#legend")
    page["#colour"].select_option("iteration")
    assert page["#legend > *"].all_inner_texts() == [*(f"iteration {i}" for i in range(6)), "critical path"]
    free_slot = (0xF0, 0x12, 0xBE)
    assert page.pixels(free_slot) == 0
    page["#waits"].check()
    assert "waits: free slot" in page.text("#legend") and page.pixels(free_slot) > 100


def test_the_tooltip_explains_waits_and_follows_a_sideways_scroll(show, short):
    page, loads = show(short), lane(short, "MTE2")
    first, second, third = (loads.iloc[i] for i in range(3))
    page.page.mouse.move(*page.middle(first))
    assert "waiting for the scalar unit" in page.text("#tip")
    page.page.mouse.move(*page.spot((first.end + second.start) / 2))
    assert f"Idle for {second.start - first.end:,} cycles before it, waiting for a free slot in tiles" in page.text(
        "#tip"
    )
    page.press("w", "w")
    page.page.mouse.move(*page.middle(second))
    assert f"gm_to_ub: {second.end - second.start:,} cycles" in page.text("#tip") and "16,384 bytes" in page.text(
        "#tip"
    )
    page.page.mouse.wheel(page.middle(third)[0] - page.middle(second)[0], 0)
    page.frame.wait_for_selector(f"#tip:has-text('{third.start:,} to {third.end:,}')")


def test_a_window_does_not_make_a_pipe_look_idle(show):
    before, first = (row for _, row in lane(stream(24), "V").iloc[5:7].iterrows())
    page = show(stream(24, trace_window=(first.start - 10, first.start + 2000)))
    page["#legend button:has-text('exp')"].click()
    page["#next"].click()
    assert page.has_pinned(first) and f"Idle for {first.start - before.end:,} cycles" in page.text("#details")


def test_the_whole_run_names_its_blanks_its_busy_shares_and_whole_ticks(show):
    result = stream(24, trace_window=(3000, 4000))
    written = show(result).frame.evaluate(WRITTEN)
    texts = [text for canvas, text, _ in written if canvas == "chart"]
    assert texts.count("not traced") == 2 and any(text.startswith("launch") for text in texts)
    assert f"{result.utilisation.loc[('vec0', 'MTE2'), 'ratio']:.0%}" in texts
    ticks = [fits for canvas, _, fits in written if canvas == "axis"]
    assert len(ticks) > 4 and all(ticks)


def test_wheel_drag_buttons_and_keys_move_the_view(show, short):
    page, load = show(short), lane(short, "MTE2").iloc[3]
    span, spot = page.span(), page.spot(load.start)
    page.page.mouse.move(*spot)
    page.page.mouse.wheel(0, -600)
    page.frame.wait_for_function("!document.getElementById('range').textContent.startsWith('-')")
    assert page.span() < span / 2 and page.spot(load.start) == pytest.approx(spot, abs=2)
    page.drag(spot, (spot[0] - 100, spot[1]))
    assert page.spot(load.start)[0] == pytest.approx(spot[0] - 100, abs=2) and page["#pinned"].is_hidden()
    span = page.span()
    for key, factor in (("w", 1 / 1.5), ("s", 1), ("+", 1 / 1.5), ("-", 1)):
        page.press(key)
        assert page.span() == pytest.approx(span * factor, abs=2)
    for button, factor in (("#zoom-in", 1 / 1.5), ("#zoom-out", 1)):
        page[button].click()
        assert page.span() == pytest.approx(span * factor, abs=2)
    start = page.range()[0]
    for key, share in (("d", 0.15), ("a", 0), ("ArrowLeft", -0.15), ("ArrowRight", 0)):
        page.press(key)
        assert page.range()[0] == pytest.approx(start + share * span, abs=2)
    page.page.mouse.dblclick(*page.middle(load))
    assert page.span() == pytest.approx(6 * (load.end - load.start), abs=2)


def test_keys_alone_reach_the_details(show, short):
    page, trace = show(short), short.trace
    page.press("Enter")
    start, *_ = page.numbers("#details div:nth-child(3)")
    pipe = page.text("#details div:first-child").split()[-1]
    assert short.utilisation["ratio"].idxmax()[1] == pipe and start in trace["start"].to_numpy()
    page.press(*["ArrowUp"] * 6, *["ArrowLeft"] * 6, "ArrowRight")
    load = lane(short, "MTE2").iloc[1]
    assert page.has_pinned(load)
    page.press("p")
    assert page.has_pinned(trace.loc[load.pred])
    page.press("ArrowDown")
    assert "vec0 MTE3" in page.text("#details")
    page.press("?")
    assert page["#help"].is_visible()
    page.press("Escape")
    assert page["#help"].is_hidden() and page["#pinned"].is_visible()
    page.press("Escape")
    assert page["#pinned"].is_hidden()


def test_touch_pins_pinches_and_pans(show, short):
    page, load = show(short), lane(short, "MTE2").iloc[3]
    (x, y), span = page.middle(load), page.span()
    page.page.touchscreen.tap(x, y)
    assert page.has_pinned(load)
    session = page.page.context.new_cdp_session(page.page)

    def swipe(*steps):
        for kind, xs in zip(("touchStart", "touchMove", "touchMove", "touchEnd"), (*steps, ()), strict=True):
            points = [{"x": x + offset, "y": y, "id": finger} for finger, offset in enumerate(xs)]
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    swipe((-40, 40), (-80, 80), (-120, 120))
    assert page.span() == pytest.approx(span / 3, rel=0.02) and page.middle(load)[0] == pytest.approx(x, abs=3)
    swipe((0,), (-50,), (-100,))
    assert page.middle(load)[0] == pytest.approx(x - 100, abs=4)


def test_the_ruler_measures_between_instructions(show, short):
    page, loads = show(short), lane(short, "MTE2")
    one, two, three = (loads.iloc[i] for i in (1, 2, 4))
    page.page.keyboard.down("Shift")
    page.drag(page.spot(one.start + 15), page.spot(three.end - 15))  # it snaps to the edges
    page.page.keyboard.up("Shift")
    assert page.numbers("#ruler") == [three.end - one.start, one.start, three.end]
    page.page.mouse.click(*page.middle(one))
    page.page.keyboard.down("Shift")
    page.page.mouse.click(*page.middle(three))
    page.page.keyboard.up("Shift")
    assert page.numbers("#ruler")[0] == three.start - one.end
    page.press("Shift+ArrowRight")
    assert page.numbers("#ruler")[0] == two.start - one.end
    page.drag(page.spot(1000, -34), page.spot(3000, -34))  # along the axis
    assert page.numbers("#ruler")[0] == pytest.approx(2000, abs=20)
    page.press("f")
    assert page.span() == pytest.approx(2400, abs=30)
    page.press("Escape")
    assert not page.text("#ruler")


def test_a_tile_can_be_followed_from_the_cube_to_a_sub_block(show):
    result = relay()
    page, store, load = show(result), lane(result, "FIX", "cube").iloc[3], lane(result, "MTE2", "vec1").iloc[3]
    with_arrows = page.pixels(ACCENT)
    page["#arrows"].uncheck()
    assert page.pixels(ACCENT) == 0 < with_arrows and "hands over" not in page.text("#legend")
    page["button.code:has-text('<<= sums')"].click()
    assert f"{TILES} instructions" in page.text("#marked")
    page.press(*"nnnn")
    assert page.has_pinned(store) and page.pixels(ACCENT) > 50
    page["#details div:has-text('Hands data') .link:has-text('vec1')"].click()
    assert page.has_pinned(load)
    assert f"Takes data from l0c_to_gm on cube FIX (relay.py:{store.line}, iteration 3)" in page.text("#details")
    page["button.code:has-text('products.lock')"].click()
    held = len(result.trace.query("unit == 'cube' and cause == 'mutex'"))
    assert f"holds up {held} instruction" in page.text("#marked")


def test_all_cores_scroll_under_the_axis_and_the_controls(show, wide):
    page = show(wide)
    page["#core-0"].select_option("all")
    scroller, before, axis = page["#scroller"], page.range(), page["#axis"].bounding_box()
    assert scroller.evaluate("(e) => e.scrollTop") > 1000  # at the core that was shown
    page.page.mouse.move(*page.spot(wide.cycles / 2))
    page.page.mouse.wheel(0, -100_000)
    page.frame.wait_for_function("document.getElementById('scroller').scrollTop === 0")
    page.page.mouse.click(*page.middle(lane(wide, "MTE2").iloc[0]))
    assert "core 0 vec0" in page.text("#details") and page.range() == before and page["#axis"].bounding_box() == axis
    assert page.frame.evaluate("document.documentElement.scrollHeight <= innerHeight")
    page.page.keyboard.down("Control")
    page.page.mouse.wheel(0, -600)
    page.page.keyboard.up("Control")
    page.frame.wait_for_function("!document.getElementById('range').textContent.startsWith('-')")
    assert page.span() < (before[1] - before[0]) / 2


def test_back_returns_to_the_same_view_but_a_new_run_starts_afresh(show, wide, short, tmp_path):
    page = show(wide)
    page["#core-0"].select_option("3")
    page["#zoom-in"].click()
    before = page.range()
    show(short).page.go_back()
    page = Timeline(page.page)
    assert page["#core-0"].input_value() == "3" and page.range() == before
    page.press("Enter")
    assert "core 3 " in page.text("#details")
    short.to_html(tmp_path / "0.html")
    page.page.reload()
    page = Timeline(page.page)
    assert page["#core-0"].input_value() == "0" and page["#pinned"].is_hidden()


def test_two_runs_share_an_axis_in_microseconds(show, short):
    other = stream(12, slots=1, repeats=4, device="351x")
    page = show(short, beside=other)
    assert page["#unit"].input_value() == "µs" and page["#unit"].is_disabled()
    assert f"{other.time_us / short.time_us:.2f}".rstrip("0") in page.text("h1:has-text('B: ')")
    page["button.code:has-text('exp(results')"].click()
    assert re.search("A: 48 instructions.*B: 48 instructions", page.text("#marked"))
    load = lane(short, "MTE2").iloc[2]
    page.page.mouse.click(*page.spot((load.start + load.end) / 2 / short.device.clock_mhz))
    assert "run A" in page.text("#details")
    page.press(*["ArrowDown"] * 6)
    start_us = page.numbers("#details div:nth-child(3)")[0]
    assert "run B" in page.text("#details") and page.text("#tabs [aria-pressed=true]") == "Run B"
    assert (lane(other, "MTE2")["start"] / other.device.clock_mhz - start_us).abs().min() < 0.001
    page["#tabs button:has-text('Run A')"].click()
    assert page.text("#tabs [aria-pressed=true]") == "Run A"


def test_pages_in_one_notebook_keep_apart_and_details_can_be_copied(show, short, tmp_path):
    tab = show(short).page
    cells = [result.to_html()._repr_html_() for result in (short, stream(4, label=HOSTILE))]
    (tmp_path / "notebook.html").write_text(f"<meta charset=utf-8>{''.join(cells)}<textarea></textarea>", "utf-8")
    tab.set_viewport_size({"width": 1000, "height": 1200})
    tab.goto((tmp_path / "notebook.html").as_uri())
    first, second = (Timeline(tab, frame.content_frame()) for frame in tab.query_selector_all("iframe"))
    before = first.range(), second.range()
    second["#scroller"].click(position={"x": 5, "y": 80})
    second.press("w", "Enter")
    assert first.range() == before[0] and second.range() != before[1] and first["#pinned"].is_hidden()
    second["#show-help"].click()
    second["#close-help"].click()
    second["#copy"].click()
    assert second.text("#copy") == "Copied"
    tab.click("textarea")
    tab.keyboard.press("ControlOrMeta+v")
    assert tab.input_value("textarea").split() == second.text("#details").split() and HOSTILE in second.text("#details")
    assert second.frame.evaluate("window.hacked") is None and second["img"].count() == 0


def test_the_side_panel_resizes_and_hides(show, short):
    page = show(short)
    x, width = (page["#grip"].bounding_box()["x"] + 2), page["#chart"].bounding_box()["width"]
    page.drag((x, 300), (x - 200, 300))
    assert page["#chart"].bounding_box()["width"] == pytest.approx(width - 200, abs=5)
    page["#listing"].uncheck()
    assert page["#chart"].bounding_box()["width"] == 1100
    page.press("Enter")
    span = page.span()
    page["#fit"].click()
    assert page.span() < span and page["#source"].is_hidden()
    page["#unpin"].click()
    page["#show-help"].click()
    assert page["#side"].is_hidden() and page["#help"].is_visible()


def test_a_narrow_window_puts_the_source_under_the_lanes(show, short):
    page = show(short, width=380)
    chart = page["#chart"].bounding_box()
    assert page["#source"].bounding_box()["y"] > chart["y"] + chart["height"] and page.pixels(EXP) > 100
    assert page.frame.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_saved_run_of_version_1(show):
    page = show(ascendsim.load(Path(__file__).parents[1] / "formats" / "run-v1.ascendsim"))
    page["button.code:has-text('muls')"].click()
    page.press("n")
    assert "muls: 25 cycles" in page.text("#details") and "12 to 37" in page.text("#details")


def test_a_kernel_that_does_nothing(show):
    @kernel
    def idle(x):
        return x

    page = show(ascendsim.simulate(idle, Placeholder((8,), "fp32"), mode="timing"))
    page.press("Enter", "w", "n", "0")
    assert "does no work" in page.text("#notes")
