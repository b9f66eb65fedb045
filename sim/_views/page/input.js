// Mouse, touch and keys. Each handler only changes `view`.

const isPinnedInView = () => view.pinned && spanOf(view.pinned)[1] > view.from && spanOf(view.pinned)[0] < view.to;

// Zooms about the pointer, the pinned bar or the middle.
function zoomStep(factor) {
  const [from, to] = isPinnedInView() ? spanOf(view.pinned) : [view.from, view.to];
  zoom(factor, view.pointer ? toTime(view.pointer.x) : clamp((from + to) / 2, view.from, view.to));
}

function zoomTo([from, to], margin) {
  centreOn((from + to) / 2, Math.abs(to - from) * margin);
}

// The ruler spans the gap between two bars or, if they overlap, the time between their starts.
function measureBetween(one, other) {
  const [earlier, later] = [spanOf(one), spanOf(other)].sort((a, b) => a[0] - b[0]);
  update({ ruler: [earlier[1] <= later[0] ? earlier[1] : earlier[0], later[0]] });
}

function pointIn(event) {
  const { left, top } = $("chart").getBoundingClientRect();
  return { x: event.clientX - left, y: event.clientY - top };
}

// The time at a point, or that of a bar's edge within a few pixels of it.
function snappedTime({ x, y }) {
  const lane = laneAt(y),
    time = toTime(x);
  const edges = lane ? spanOf({ run: lane.run.number, row: nearestRow(lane, time * lane.run.clockMhz) }) : [];
  const [edge] = edges
    .filter((us) => Math.abs(toX(us) - x) < 7)
    .sort((a, b) => Math.abs(a - time) - Math.abs(b - time));
  return edge ?? clamp(time, view.from, view.to);
}

// A gesture gets `move` once its pointer has left where it went down, and `tap` if it never does.
function gestureFor(event, origin) {
  if (event.target === $("overview")) {
    const move = ({ x }) => centreOn(whole.from + ((x - frame.left) / frame.plotWidth) * (whole.to - whole.from));
    return { move, tap: move };
  }
  const bar = barAt(origin.x, origin.y, event.pointerType === "touch" ? 8 : 2);
  if (event.target === $("axis") || event.shiftKey) {
    const anchor = snappedTime(origin);
    return {
      move: (point) => update({ ruler: [anchor, snappedTime(point)] }),
      tap: () => (bar && view.pinned ? measureBetween(view.pinned, bar) : update({ ruler: null })),
    };
  }
  return {
    move: (point, before) => pan((before.x - point.x) / frame.plotWidth),
    tap: () => (bar ? pin(bar) : update({ pinned: null })),
  };
}

const held = new Map(); // each pointer that is down, and where it was last
let gesture = null;

function pointerDown(event) {
  if (event.button) return;
  event.target.setPointerCapture(event.pointerId);
  held.set(event.pointerId, pointIn(event));
  gesture = { ...gestureFor(event, pointIn(event)), hasMoved: held.size > 1 };
}

function pointerMove(event) {
  const point = pointIn(event),
    before = held.get(event.pointerId);
  if (!before) return update({ pointer: event.target === $("chart") ? point : null });
  if (!gesture.hasMoved && Math.hypot(point.x - before.x, point.y - before.y) < 5) return;
  gesture.hasMoved = true;
  held.set(event.pointerId, point);
  const other = [...held.values()].find((each) => each !== point);
  if (other) {
    const apart = (finger) => Math.max(Math.abs(finger.x - other.x), 20);
    zoom(apart(before) / apart(point), toTime(other.x));
  } else gesture.move(point, before);
  update({ pointer: null });
}

function pointerUp(event) {
  if (held.delete(event.pointerId) && event.type === "pointerup" && !gesture.hasMoved) gesture.tap(pointIn(event));
}

function wheel(event) {
  const pixels = event.deltaMode ? 16 : 1,
    [across, down] = [event.deltaX * pixels, event.deltaY * pixels];
  if (event.shiftKey || Math.abs(across) > Math.abs(down)) pan((across || down) / frame.plotWidth);
  else if (event.ctrlKey || event.metaKey || wheelZooms()) {
    // A touchpad's pinch comes as Ctrl+wheel, in far smaller steps than a wheel's.
    const rate = event.ctrlKey && Math.abs(down) < 40 ? 1.01 : 1.002;
    zoom(rate ** down, toTime(Math.max(pointIn(event).x, frame.left)));
  } else return;
  event.preventDefault();
}

function pinMiddle() {
  const lanes = lanesInSight(),
    lane = lanes.find((each) => each.busy === Math.max(...lanes.map(({ busy }) => busy)));
  if (lane) goTo({ run: lane.run.number, row: nearestRow(lane, ((view.from + view.to) / 2) * lane.run.clockMhz) });
}

let measuredFrom = null; // the bar that was pinned when Shift went down

function movePin(along, across, measures) {
  const from = view.pinned,
    lanes = shownLanes(),
    here = laneOf(runs[from.run], from.row);
  const lane = across ? lanes[lanes.indexOf(here) + across] : here;
  if (!lane) return;
  const [start, end] = spanOf(from),
    middle = clamp((start + end) / 2, view.from, view.to) * lane.run.clockMhz;
  goTo({
    run: lane.run.number,
    row: across ? nearestRow(lane, middle) : clamp(from.row + along, lane.first, lane.stop - 1),
  });
  measuredFrom = measures ? (measuredFrom ?? from) : null;
  if (measures) measureBetween(measuredFrom, view.pinned);
}

function arrowKey(along, across) {
  return (event) => {
    if (view.pinned) movePin(along, across, event.shiftKey);
    else if (along) pan(0.15 * along);
    else $("scroller").scrollBy(0, 60 * across);
  };
}

const showWhole = () => showRange(whole.from, whole.to);
const zoomToPinned = () => view.pinned && zoomTo(spanOf(view.pinned), 6);
const KEYS = {
  w: () => zoomStep(1 / 1.5),
  s: () => zoomStep(1.5),
  a: () => pan(-0.15),
  d: () => pan(0.15),
  0: showWhole,
  f: () => (view.ruler ? zoomTo(view.ruler, 1.2) : zoomToPinned()),
  c: () => update({ critical: !view.critical }),
  n: (event) => stepThroughMarks(event.shiftKey ? -1 : 1),
  m: () =>
    view.pinned && toggleMark({ run: view.pinned.run, line: instrOf(runs[view.pinned.run], view.pinned.row).line }),
  p: () => {
    const row = view.pinned ? runs[view.pinned.run].pred[view.pinned.row] : -1;
    if (row >= 0) goTo({ run: view.pinned.run, row });
  },
  enter: pinMiddle,
  arrowleft: arrowKey(-1, 0),
  arrowright: arrowKey(1, 0),
  arrowup: arrowKey(0, -1),
  arrowdown: arrowKey(0, 1),
  escape: () => update(view.ruler ? { ruler: null } : view.pinned ? { pinned: null } : { mark: null }),
  "?": () => $("help").showModal(),
};
Object.assign(KEYS, { "+": KEYS.w, "=": KEYS.w, "-": KEYS.s });

function keyDown(event) {
  const key = event.key.toLowerCase();
  if (key === "shift") measuredFrom = null;
  // A control keeps the keys that work it.
  const isTaken =
    key === "enter"
      ? event.target.matches("button, select, .link")
      : event.target.matches("select") && /^(arrow|\d)/.test(key);
  if (isTaken || event.ctrlKey || event.metaKey || event.altKey || $("help").open || !Object.hasOwn(KEYS, key)) return;
  event.preventDefault();
  KEYS[key](event);
}

function resizeSide(event) {
  if (!$("grip").hasPointerCapture(event.pointerId)) return;
  $("side").style.setProperty("--side", `${clamp(100 - (100 * event.clientX) / innerWidth, 12, 70)}vw`);
}

function listen() {
  const stage = {
    onpointerdown: pointerDown,
    onpointermove: pointerMove,
    onpointerup: pointerUp,
    onpointercancel: pointerUp,
  };
  Object.assign($("stage"), stage, { onpointerleave: () => update({ pointer: null }) });
  $("stage").addEventListener("wheel", wheel, { passive: false });
  $("chart").ondblclick = zoomToPinned;
  $("scroller").onscroll = darkScheme.onchange = () => update();
  new ResizeObserver(() => update()).observe($("scroller"));
  Object.assign($("grip"), {
    onpointerdown: (event) => $("grip").setPointerCapture(event.pointerId),
    onpointermove: resizeSide,
  });
  document.onkeydown = keyDown;
  const buttons = {
    "zoom-in": KEYS.w,
    "zoom-out": KEYS.s,
    reset: showWhole,
    "show-help": KEYS["?"],
    "close-help": () => $("help").close(),
    previous: () => stepThroughMarks(-1),
    next: () => stepThroughMarks(1),
    unmark: () => update({ mark: null }),
    fit: zoomToPinned,
    copy: copyPinned,
    unpin: () => update({ pinned: null }),
  };
  for (const [id, action] of Object.entries(buttons)) $(id).onclick = action;
}
