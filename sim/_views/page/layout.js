// Where lanes and times are on the screen. A lane's `y` counts from the top of all lanes, not of those in view.

const CORE_HEIGHT = 22,
  UNIT_GAP = 7,
  RIGHT_MARGIN = 10;
const frame = { width: 0, height: 0, left: 0, plotWidth: 1, scroll: 0, laneHeight: 0, overflows: false, cores: [] };

const toX = (us) => frame.left + ((us - view.from) / (view.to - view.from)) * frame.plotWidth;
const toTime = (x) => view.from + ((x - frame.left) / frame.plotWidth) * (view.to - view.from);
const cycleX = (run, cycle) => toX(cycle / run.clockMhz);
const topOf = (lane) => lane.y - frame.scroll;
const barInset = () => (frame.laneHeight > 24 ? 4 : 2);
const middleOf = (lane) => topOf(lane) + frame.laneHeight / 2;
const inSight = (lane) => topOf(lane) > -frame.laneHeight && topOf(lane) < frame.height;

const placeLanes = whenChanged(
  () => [view.cores, $("scroller").clientHeight],
  () => {
    const lanes = shownLanes(),
      room = $("scroller").clientHeight;
    frame.height = room - $("overview").clientHeight - $("axis").clientHeight;
    let spacing = UNIT_GAP;
    lanes.forEach((lane, place) => {
      const above = lanes[place - 1];
      lane.opensCore = above?.run !== lane.run || above.core !== lane.core;
      lane.opensUnit = lane.opensCore || above.unit !== lane.unit;
      lane.y = spacing += lane.opensCore ? CORE_HEIGHT + (above ? UNIT_GAP : -UNIT_GAP) : lane.opensUnit * UNIT_GAP;
    });
    frame.laneHeight = clamp(Math.floor((frame.height - spacing - UNIT_GAP) / Math.max(lanes.length, 1)), 16, 44);
    frame.cores = [];
    lanes.forEach((lane, place) => {
      lane.y += place * frame.laneHeight;
      if (lane.opensCore) frame.cores.push({ run: lane.run, core: lane.core, y: lane.y - CORE_HEIGHT });
      frame.cores.at(-1).bottom = lane.y + frame.laneHeight;
    });
    const overflow = Math.max((frame.cores.at(-1)?.bottom ?? 0) + UNIT_GAP - frame.height, 0);
    frame.overflows = overflow > 0;
    $("stage").style.height = `${room}px`;
    $("extent").style.height = `${room + overflow}px`;
  },
);

function layOut() {
  placeLanes();
  frame.width = $("scroller").clientWidth;
  frame.left = frame.width < 560 ? 112 : 138;
  frame.plotWidth = Math.max(frame.width - frame.left - RIGHT_MARGIN, 1);
  frame.scroll = Math.round($("scroller").scrollTop);
}

const laneAt = (y) => shownLanes().find((lane) => y >= topOf(lane) && y < topOf(lane) + frame.laneHeight);

// The bar at a point of the chart, or within `reach` pixels of it. In a gap it is the next bar, with `isGap` set.
function barAt(x, y, reach = 2) {
  const lane = laneAt(y);
  if (!lane || x < frame.left) return null;
  const { run } = lane,
    cycle = toTime(x) * run.clockMhz,
    near = nearestRow(lane, cycle),
    next = firstAfter(lane, cycle);
  if (x >= cycleX(run, run.start[near]) - reach && x <= cycleX(run, run.end[near]) + reach) {
    return { run: run.number, row: near };
  }
  return next < lane.stop && cycle >= idleSince(lane, next) ? { run: run.number, row: next, isGap: true } : null;
}

const hoveredBar = () => view.pointer && barAt(view.pointer.x, view.pointer.y);

// When all of a run's cores open, the one that was being looked at stays in sight.
function showCore(run, core) {
  const kept = core === "all" ? view.cores[run.number] : core;
  update({ cores: view.cores.with(run.number, core) });
  layOut();
  $("scroller").scrollTop = frame.cores.find((each) => each.run === run && each.core === kept)?.y ?? 0;
}

// Pins a bar, and brings its core, lane and time into view.
function goTo(bar) {
  const run = runs[bar.run],
    lane = laneOf(run, bar.row),
    [start, end] = spanOf(bar);
  if (!isShown(lane)) showCore(run, lane.core);
  if (end <= view.from || start >= view.to) centreOn(start);
  layOut();
  $("scroller").scrollTop = clamp(frame.scroll, lane.y + frame.laneHeight - frame.height, lane.y - CORE_HEIGHT);
  pin(bar);
}

const pin = ({ run, row }) => update({ pinned: { run, row }, sourceRun: run });
