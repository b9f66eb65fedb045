// Draws the overview, the axis and the lanes.

const barImage = element("canvas"),
  overviewImage = element("canvas");
const looks = () => [view.cores, view.colour, view.mark, frame.width, darkScheme.matches, devicePixelRatio];
let arrowsLeftOut = false;

// The stretches of a run that have no bars for a reason other than idleness, in cycles.
function blanksOf(run) {
  const launch = `launch, ${decimal(run.launchUs, 1)} µs`;
  return [
    { from: -run.launchUs * run.clockMhz, to: 0, names: [launch, "launch"] },
    { from: 0, to: run.traced[0], names: ["not traced"] },
    { from: run.traced[1], to: run.spanCycles, names: ["not traced"] },
  ].filter((blank) => blank.to > blank.from);
}

function ticks() {
  const perUs = view.unit === "cycles" ? clockMhz : 1,
    least = view.unit === "cycles" ? 1 : 0.001;
  const rough = Math.max(((view.to - view.from) * perUs * 72) / frame.plotWidth, least);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = ([1, 2, 5, 10].find((times) => times * power >= rough) * power) / perUs,
    found = [];
  for (let count = Math.ceil(view.from / step); count * step <= view.to; count++) found.push(count * step);
  return found;
}

// Of a run with all its cores shown, the overview has the one that the page opened on.
const overviewLanes = () =>
  shownLanes().filter(({ run, core }) => view.cores[run.number] !== "all" || core === run.focus.core);
const overviewBars = whenChanged(looks, () =>
  shadeLanes(overviewImage, overviewLanes(), whole.from, whole.to, frame.plotWidth),
);

function drawOverview() {
  const pen = penFor($("overview")),
    { accent, panel, soft } = theme(),
    top = 6,
    height = $("overview").clientHeight - 10;
  const x = (us) => frame.left + ((us - whole.from) / (whole.to - whole.from)) * frame.plotWidth;
  write(pen, soft, "whole run", 14, top + height / 2);
  box(pen, panel, frame.left, top, frame.plotWidth, height);
  runs.forEach((run, place) => {
    const share = height / runs.length;
    for (const blank of blanksOf(run)) {
      const [left, right] = [blank.from, blank.to].map((cycle) => x(cycle / run.clockMhz));
      box(pen, hatching(), left, top + place * share, right - left, share);
    }
  });
  pen.drawImage(overviewBars(), frame.left, top, frame.plotWidth, height);
  const left = x(view.from),
    width = Math.max(x(view.to) - left, 2);
  pen.globalAlpha = 0.5;
  box(pen, theme().paper, frame.left, top, left - frame.left, height);
  box(pen, theme().paper, left + width, top, frame.width, height);
  Object.assign(pen, { globalAlpha: 1, strokeStyle: accent, lineWidth: 2 }).strokeRect(
    left,
    top - 1,
    width,
    height + 2,
  );
}

function drawAxis() {
  const pen = penFor($("axis")),
    { accent, paper, rule, soft } = theme();
  write(pen, soft, view.unit, 14, 12);
  write(pen, soft, "busy", frame.left - 8, 12, "right");
  box(pen, rule, 0, 23, frame.width, 1);
  for (const tick of ticks()) {
    const x = toX(tick),
      text = timeText(tick),
      half = pen.measureText(text).width / 2;
    box(pen, soft, Math.round(x), 19, 1, 5);
    if (x - half > frame.left - 4 && x + half < frame.width) write(pen, soft, text, x, 11, "center");
  }
  if (!view.ruler) return;
  const [left, right] = view.ruler.map((us) => clamp(toX(us), frame.left, frame.width)).sort((a, b) => a - b);
  const text = durationText(Math.abs(view.ruler[1] - view.ruler[0])),
    half = pen.measureText(text).width / 2 + 6;
  const middle = clamp((left + right) / 2, frame.left + half, frame.width - half);
  box(pen, accent, left, 20, right - left, 4);
  box(pen, accent, middle - half, 2, 2 * half, 19);
  write(pen, paper, text, middle, 12, "center");
}

function drawLabels(pen, lanes) {
  const { accent, ink, panel, rule, soft } = theme();
  for (const lane of lanes) {
    const y = middleOf(lane);
    box(pen, panel, frame.left, topOf(lane), frame.plotWidth, frame.laneHeight - 1);
    if (lane.opensUnit) write(pen, soft, lane.unit, frame.left < 120 ? 4 : 14, y);
    write(pen, ink, lane.pipe, frame.left - 76 - 6 * (frame.left > 120), y);
    box(pen, rule, frame.left - 37, y + 6, 30, 2);
    box(pen, accent, frame.left - 37, y + 6, 30 * Math.min(lane.busy, 1), 2);
    write(pen, lane.busy >= 0.6 ? ink : soft, percent(lane.busy), frame.left - 7, y - 1, "right");
  }
}

// A core's heading stays at the top while its lanes scroll under it.
function drawHeadings(pen, cores) {
  for (const { run, core, y, bottom } of cores) {
    const top = Math.min(Math.max(y, frame.scroll), bottom - CORE_HEIGHT) - frame.scroll;
    const name = `${runs.length > 1 ? `${letterOf(run)} · ${run.device} · ` : ""}core ${core}`;
    const cycles = run.cores.find((each) => each.core === core).cycles;
    const facts = [`works for ${durationText(cycles / run.clockMhz)}`];
    if (run.pathCores.includes(core) && run.activeCores > 1) facts.push("on the critical path");
    box(pen, theme().paper, 0, top, frame.width, CORE_HEIGHT - 1);
    pen.font = `600 ${FONT}`;
    write(pen, theme().ink, name, 14, top + 12);
    const after = 24 + pen.measureText(name).width;
    pen.font = FONT;
    write(pen, theme().soft, facts.join(", "), after, top + 12);
  }
}

function drawBlanks(pen, cores) {
  for (const { run, y, bottom } of cores) {
    for (const { from, to, names } of blanksOf(run)) {
      const left = Math.max(cycleX(run, from), frame.left),
        right = Math.min(cycleX(run, to), frame.width);
      if (right <= left) continue;
      const top = y + CORE_HEIGHT - frame.scroll,
        height = bottom - y - CORE_HEIGHT;
      box(pen, theme().paper, left, top, right - left, height);
      box(pen, hatching(), left, top, right - left, height);
      for (const x of [left, right]) box(pen, theme().rule, Math.round(x) - 1, top, 1, height);
      const name = names.find((text) => pen.measureText(text).width + 4 < right - left);
      if (name) write(pen, theme().soft, name, (left + right) / 2, top + height / 2, "center");
    }
  }
}

// What only bars and gaps of some width get: an edge, a name, the colour of a wait.
function drawWideOnes(pen, lane) {
  const { run } = lane,
    { start, end } = run,
    { colour, opacity } = styleOf(run),
    { ink, panel } = theme();
  const first = view.from * run.clockMhz,
    last = view.to * run.clockMhz,
    least = (4 * (last - first)) / frame.plotWidth;
  const x = (cycle) => clamp(cycleX(run, cycle), frame.left - 1, frame.width),
    y = middleOf(lane);
  for (let row = firstAfter(lane, first); row < lane.stop; row++) {
    const since = idleSince(lane, row);
    if (since > last) break;
    if (view.waits && run.wait[row] >= 0 && start[row] - since > least) {
      box(pen, run.waits[run.wait[row]].colour, x(since), y - 1.5, x(start[row]) - x(since), 3);
    }
    if (end[row] - start[row] < least) continue;
    const left = x(start[row]),
      right = x(end[row]),
      { op } = instrOf(run, row);
    if (start[row + 1] === end[row]) box(pen, panel, Math.floor(right), topOf(lane), 1, frame.laneHeight - 1);
    if (right - left < 5 * op.length || right - left < pen.measureText(op).width + 6) continue;
    const [red, green, blue] = colour(row),
      isLight = 0.3 * red + 0.59 * green + 0.11 * blue > 150;
    const faint = opacity(row) < 0.5 ? theme().soft : ink;
    write(pen, opacity(row) < 1 ? faint : isLight ? "#1b1f24" : "#fff", op, left + 3, y);
  }
}

function drawChosen(pen, bar, colour) {
  const run = runs[bar.run],
    { row } = bar,
    lane = laneOf(run, row);
  if (!isShown(lane)) return;
  for (const at of [...placesOf(run.giver, row), ...placesOf(run.taker, row)]) drawHandover(pen, run, at, 2);
  const edges = bar.isGap ? [idleSince(lane, row), run.start[row]] : [run.start[row], run.end[row]];
  const [left, right] = edges.map((cycle) => clamp(cycleX(run, cycle), 0, frame.width + 4));
  Object.assign(pen, { strokeStyle: colour, lineWidth: bar.isGap ? 1 : 2 });
  pen.strokeRect(left - 1, topOf(lane) + barInset() - 1.5, right - left + 2, frame.laneHeight - 2 * barInset() + 2);
}

function drawRuler(pen) {
  const [from, to] = view.ruler.map(toX);
  pen.globalAlpha = 0.12;
  box(pen, theme().accent, from, 0, to - from, frame.height);
  pen.globalAlpha = 1;
  for (const x of [from, to]) box(pen, theme().accent, x - 0.5, 0, 1, frame.height);
}

const lanesInSight = () => shownLanes().filter(inSight);
const bars = whenChanged(
  () => [looks(), view.from, view.to, frame.scroll, frame.height],
  () => shadeLanes(barImage, lanesInSight(), view.from, view.to, frame.plotWidth),
);

function drawLanes() {
  const pen = penFor($("chart")),
    lanes = lanesInSight(),
    image = bars(),
    hovered = hoveredBar();
  const cores = frame.cores.filter(({ y, bottom }) => bottom > frame.scroll && y < frame.scroll + frame.height);
  drawLabels(pen, lanes);
  pen.save();
  pen.beginPath();
  pen.rect(frame.left, 0, frame.plotWidth, frame.height);
  pen.clip();
  for (const tick of ticks())
    box(pen, theme().rule, Math.round(toX(tick)), 0, 1, (cores.at(-1)?.bottom ?? 0) - frame.scroll);
  drawBlanks(pen, cores);
  lanes.forEach((lane, line) => {
    const top = topOf(lane) + barInset(),
      height = frame.laneHeight - 2 * barInset() - 1;
    pen.drawImage(image, 0, line, image.width, 1, frame.left, top, frame.plotWidth, height);
    drawWideOnes(pen, lane);
  });
  if (view.critical) for (const run of runs) drawPath(pen, run);
  arrowsLeftOut = view.arrows && runs.map((run) => drawHandovers(pen, run, cores)).includes(false);
  if (view.ruler) drawRuler(pen);
  if (hovered) drawChosen(pen, hovered, theme().soft);
  if (view.pinned) drawChosen(pen, view.pinned, theme().ink);
  pen.restore();
  drawHeadings(pen, cores);
}

function drawChart() {
  layOut();
  if (frame.height <= 0) return; // as in a notebook's hidden tab
  drawOverview();
  drawAxis();
  drawLanes();
}
