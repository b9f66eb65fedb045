"""What a frame of the timeline page costs at 300,000 instructions. It needs playwright, and Chromium on PATH."""

from timer import show  # isort: skip

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from ascendsim import Placeholder
from ascendsim.models import flash_attention

FRAMES, BUDGET_MS = 40, 1000 / 60
# One event for each frame, with a sign that swings so that the view keeps its place.
PLAY = """async ([kind, frames]) => {
  const chart = document.getElementById("chart"), at = { bubbles: true, cancelable: true, clientX: 600, clientY: 400 };
  for (let frame = 0; frame < frames; frame++) {
    const sign = frame % 8 < 4 ? -1 : 1;
    if (kind === "zoom") chart.dispatchEvent(new WheelEvent("wheel", { ...at, ctrlKey: true, deltaY: 2 * sign }));
    if (kind === "point") chart.dispatchEvent(new PointerEvent("pointermove", { ...at, clientX: 300 + 9 * frame }));
    if (kind === "scroll") document.getElementById("scroller").scrollTop = 60 * frame;
    await new Promise(requestAnimationFrame);
  }
}"""


def attention(heads, length, **options):
    q = Placeholder((1, heads, length, 128), "fp16")
    return flash_attention.run(q, q, q, mode="timing", **options)


def measure(browser, path, result, cores):
    result.to_html(path, cores=range(cores))
    print(f"{len(result.trace):,} instructions on {cores} cores, {path.stat().st_size / 1e6:.1f} MB")
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})

    def used_ms():
        """CPU time of the page's thread: scripts, layout and drawing."""
        return 1e3 * next(
            m["value"] for m in session.send("Performance.getMetrics")["metrics"] if m["name"] == "TaskDuration"
        )

    def play(what, kind):
        start_ms = used_ms()
        page.evaluate(PLAY, [kind, FRAMES])
        frame_ms = (used_ms() - start_ms) / FRAMES
        show(f"  {what} ({frame_ms:.1f} ms), over a frame at 60 Hz", frame_ms / BUDGET_MS, 1)

    page.goto(path.as_uri())
    page.wait_for_selector("#range:not(:empty)")
    print(f"  opening takes {used_ms():.0f} ms")
    play("zoom where it opens", "zoom")
    page.select_option("#core-0", "all")
    page.click("#reset")
    play("zoom on the whole run", "zoom")
    play("point at the whole run", "point")
    if cores > 1:
        play("scroll through all cores", "scroll")
    page.close()


with sync_playwright() as driver, tempfile.TemporaryDirectory() as folder:
    chromium = driver.chromium.launch(executable_path=shutil.which("chromium") or shutil.which("google-chrome"))
    measure(chromium, Path(folder) / "one.html", attention(6, 4096, device="a2", cores=1), 1)
    measure(chromium, Path(folder) / "all.html", attention(18, 4096, device="351x"), 32)
