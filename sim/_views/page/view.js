// What is shown. Everything on the page is drawn from `view`, and only `update` changes it.
// Times here are in µs from cycle 0, so that runs with different clocks share an axis. The launch lies before 0.

const $ = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

// Strings become text nodes, so users' names and source are never read as HTML.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

const clockMhz = runs[0].clockMhz;
const oneClock = runs.every((run) => run.clockMhz === clockMhz);
const whole = {
  from: -Math.max(...runs.map((run) => run.launchUs)),
  to: Math.max(...runs.map((run) => Math.max(run.spanCycles, 10) / run.clockMhz)),
};

function limited(from, to) {
  const span = clamp(to - from, 10 / clockMhz, whole.to - whole.from);
  from = clamp(from, whole.from, whole.to - span);
  return { from, to: from + span };
}

// The stretch that can be read or, if all of it can, the trace with a little of the launch.
function openingRange() {
  const { focus } = runs[0];
  if (runs.length === 1 && !focus.isWhole) return limited(focus.window[0] / clockMhz, focus.window[1] / clockMhz);
  const from = Math.min(...runs.map((run) => run.traced[0] / run.clockMhz));
  const to = Math.max(...runs.map((run) => run.traced[1] / run.clockMhz));
  const margin = (to - from) * 0.07;
  return limited(Math.max(from - margin, whole.from), Math.min(to + margin, whole.to));
}

const view = {
  ...openingRange(),
  cores: runs.map((run) => run.focus.core), // for each run a number, or "all"
  unit: oneClock ? "cycles" : "µs",
  colour: "operation",
  critical: true,
  arrows: true,
  waits: false,
  listing: true,
  sourceRun: 0,
  mark: null, // {op}, or {run, line}
  pinned: null, // a bar
  ruler: null, // two times
  pointer: null, // where the mouse is over the lanes
};

const painters = [];
let framePending = false;

function update(changes = {}) {
  Object.assign(view, changes);
  if (framePending) return;
  framePending = true;
  requestAnimationFrame(() => {
    framePending = false;
    for (const paint of painters) paint();
  });
}

// Makes `work` run again only when what `inputs` gives has changed. Until then it returns its last answer.
function whenChanged(inputs, work) {
  let seen, answer;
  return () => {
    const key = JSON.stringify(inputs());
    if (key !== seen) [seen, answer] = [key, work()];
    return answer;
  };
}

const isShown = (lane) => [lane.core, "all"].includes(view.cores[lane.run.number]);
const shownLanes = whenChanged(
  () => view.cores,
  () => runs.flatMap((run) => run.lanes.filter(isShown)),
);

const showRange = (from, to) => update(limited(from, to));

function pan(share) {
  const step = (view.to - view.from) * share;
  showRange(view.from + step, view.to + step);
}

function zoom(factor, pivot) {
  const span = view.to - view.from,
    { from, to } = limited(0, span * factor);
  const start = pivot - ((pivot - view.from) * (to - from)) / span;
  showRange(start, start + to - from);
}

function centreOn(time, span = view.to - view.from) {
  showRange(time - span / 2, time + span / 2);
}

// For each run, which of its instructions and waits are marked. A line is also marked where other runs have it.
const marks = whenChanged(
  () => view.mark,
  () =>
    runs.map((run) => {
      const { mark } = view,
        chosen = mark && !mark.op && runs[mark.run].source[mark.line];
      const alike = (line) => line.file === chosen.file && line.line === chosen.line && line.text === chosen.text;
      const lines = run.source.map(
        (line) => Boolean(chosen) && (run.number === mark.run ? line === chosen : alike(line)),
      );
      return {
        lines,
        instrs: Uint8Array.from(run.instrs, (instr) => lines[instr.line] || instr.op === mark?.op),
        waits: Uint8Array.from([{}, ...run.waits], (wait) => lines[wait.line] ?? false), // shifted, as -1 is no wait
      };
    }),
);

function markTest(run) {
  const { instrs, waits } = marks()[run.number],
    { instr, wait } = run;
  return (row) => instrs[instr[row]] | waits[wait[row] + 1];
}

const toggleMark = (mark) => update({ mark: JSON.stringify(mark) === JSON.stringify(view.mark) ? null : mark });

const formats = new Map();
function decimal(value, digits = 0) {
  if (!formats.has(digits)) {
    formats.set(digits, new Intl.NumberFormat("en", { maximumFractionDigits: digits, signDisplay: "negative" }));
  }
  return formats.get(digits).format(value);
}
const percent = (share) => (share > 0 && share < 0.005 ? "<1%" : `${decimal(share * 100)}%`);
const counted = (count, noun) => `${decimal(count)} ${noun}${count === 1 ? "" : "s"}`;
const timeText = (us) => (view.unit === "cycles" ? decimal(us * clockMhz) : decimal(us, 3));
const durationText = (us) => `${timeText(us)} ${view.unit}`;
