// Draws what joins bars: the critical path, and hand-overs between cube and vec.

const MOST_ARROWS = 120,
  MOST_PATH_LINKS = 250; // in view; more would hide the bars
const ARROW_SPACING = 12; // the fewest pixels for each, on average

// A line under each step's bar and, if there is room, a link from each to the next.
function drawPath(pen, run) {
  const first = view.from * run.clockMhz,
    last = view.to * run.clockMhz,
    { path, start, end } = run;
  const under = (row) => topOf(laneOf(run, row)) + frame.laneHeight - barInset();
  const shown = run.lanes.map(isShown),
    reached = run.lanes.map(() => -Infinity),
    links = [];
  const pixel = (last - first) / frame.plotWidth;
  for (let step = 0; step < path.length; step++) {
    const row = path[step],
      before = step ? path[step - 1] : -1;
    if (row < 0 || !shown[run.lane[row]] || end[row] < first) continue;
    if (before >= 0 && shown[run.lane[before]] && start[before] < last) {
      if (run.lane[before] !== run.lane[row] || start[row] > end[before]) links.push(step);
    }
    if (start[row] > last || end[row] <= reached[run.lane[row]]) continue;
    const stop = (reached[run.lane[row]] = Math.max(end[row], start[row] + pixel));
    const left = cycleX(run, Math.max(start[row], first));
    box(pen, theme().ink, left, under(row) - 2, cycleX(run, Math.min(stop, last)) - left, 3.5);
  }
  if (links.length > MOST_PATH_LINKS) return;
  pen.beginPath();
  for (const step of links) {
    const [before, row] = [path[step - 1], path[step]];
    pen.moveTo(cycleX(run, Math.min(end[before], start[row])), under(before));
    pen.lineTo(cycleX(run, start[row]), under(row));
  }
  Object.assign(pen, { strokeStyle: theme().ink, lineWidth: 1 }).stroke();
}

function drawArrow(pen, run, giver, taker, isDashed, lineWidth) {
  const [from, to] = [laneOf(run, giver), laneOf(run, taker)];
  if (!isShown(from) || !isShown(to)) return;
  const down = to.y > from.y ? 1 : -1,
    edge = down * (frame.laneHeight / 2 - barInset());
  // A dashed line that runs far off the screen would still cost all its dashes.
  const x = (cycle) => clamp(cycleX(run, cycle), -frame.width, 2 * frame.width);
  const x0 = x(run.end[giver]),
    y0 = middleOf(from),
    x1 = x(run.start[taker]),
    y1 = middleOf(to) - edge;
  Object.assign(pen, { strokeStyle: theme().accent, fillStyle: theme().accent, lineWidth });
  pen.setLineDash(isDashed ? [4, 3] : []);
  pen.beginPath();
  pen.moveTo(x0, y0);
  pen.bezierCurveTo(x0, (y0 + y1) / 2, x1, (y0 + y1) / 2, x1, y1 - 5 * down);
  pen.stroke();
  pen.setLineDash([]);
  pen.beginPath();
  pen.arc(x0, y0, 1 + lineWidth, 0, 2 * Math.PI);
  pen.moveTo(x1, y1 + down);
  pen.lineTo(x1 - 3.5, y1 - 6 * down);
  pen.lineTo(x1 + 3.5, y1 - 6 * down);
  pen.fill();
}

const freesSlot = (run, handover) => run.signals[run.signal[handover]].needs === "free slot";
const drawHandover = (pen, run, at, lineWidth) =>
  drawArrow(pen, run, run.giver[at], run.taker[at], freesSlot(run, at), lineWidth);

// Data always gets an arrow, and a freed slot only if its taker was waiting for it. Returns whether they fit.
function drawHandovers(pen, run, cores) {
  const first = view.from * run.clockMhz,
    last = view.to * run.clockMhz,
    { giver, taker } = run,
    found = [];
  const seen = run.lanes.map((lane) => cores.some((each) => each.run === run && each.core === lane.core));
  for (let at = 0; at < giver.length; at++) {
    if (!seen[run.lane[taker[at]]] || run.start[taker[at]] < first || run.end[giver[at]] > last) continue;
    if (freesSlot(run, at) && run.pred[taker[at]] !== giver[at]) continue;
    if (found.push(at) > MOST_ARROWS) return false;
  }
  const xs = found.map((at) => cycleX(run, run.start[taker[at]])),
    coreCount = cores.filter((each) => each.run === run).length;
  if ((found.length / coreCount - 8) * ARROW_SPACING > Math.max(...xs) - Math.min(...xs) && found.length) return false;
  pen.globalAlpha = view.mark ? 0.25 : 0.75;
  for (const at of found) drawHandover(pen, run, at, 1);
  pen.globalAlpha = 1;
  return true;
}
