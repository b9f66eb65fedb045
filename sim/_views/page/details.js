// What the page says of a bar: in the tooltip, and pinned beside the lanes.

const soft = (text) => element("span", { className: "soft" }, text);
const cyclesText = (run, cycles) => durationText(cycles / run.clockMhz);
const iterationText = (run, row) => (run.iteration[row] < 0 ? "" : `, iteration ${run.iteration[row]}`);

// A span, since a browser leaves a button's text out of what is copied.
function link(text, action) {
  const onkeydown = (event) => event.key === "Enter" && action();
  return element("span", { className: "link", role: "button", tabIndex: 0, onclick: action, onkeydown }, text);
}

// Names another row, as seen from the lane `here`.
function rowLink(run, row, here) {
  const lane = laneOf(run, row),
    { op, line } = instrOf(run, row);
  const core = lane.core === here.core ? "" : `core ${lane.core} `;
  const text = `${op} on ${core}${lane.unit} ${lane.pipe} (${placeOf(run, line)}${iterationText(run, row)})`;
  return link(text, () => {
    goTo({ run: run.number, row });
    $("scroller").focus({ preventScroll: true }); // the link is about to go, and the keys with it
  });
}

function waitLines(run, row) {
  const lane = laneOf(run, row),
    wait = run.waits[run.wait[row]],
    idle = run.start[row] - idleSince(lane, row);
  if (!wait || idle <= 0) return [];
  const unsure = row === lane.first && lane.workedUntil < 0 && run.traced[0] > 0 ? "at least " : "";
  const where = wait.line >= 0 && wait.line !== instrOf(run, row).line ? ` (${placeOf(run, wait.line)})` : "";
  const why = wait.kind === "issue" ? "the scalar unit, S, to reach this instruction and issue it" : wait.text;
  const lines = [[`Idle for ${unsure}${cyclesText(run, idle)} before it, waiting for ${why}${where}`]];
  const isHandover = placesOf(run.taker, row).some((at) => run.giver[at] === run.pred[row]); // named with those
  if (run.pred[row] >= 0 && !isHandover) lines.push(["Waited for ", rowLink(run, run.pred[row], lane)]);
  return lines;
}

function handoverLines(run, row) {
  const describe = (verb, preposition, others) => (at) => {
    const { name, needs } = run.signals[run.signal[at]],
      what = { data: "data", "free slot": "a free slot" }[needs];
    return [
      `${verb} ${what ?? "a signal"} ${preposition} `,
      rowLink(run, others[at], laneOf(run, row)),
      `, through “${name}”`,
    ];
  };
  return [
    ...placesOf(run.taker, row).map(describe("Takes", "from", run.giver)),
    ...placesOf(run.giver, row).map(describe("Hands", "to", run.taker)),
  ];
}

function describeBar({ run: number, row, isGap }) {
  const run = runs[number],
    lane = laneOf(run, row),
    { op, bytes, reads, writes, line } = instrOf(run, row);
  const [start, end] = spanOf({ run: number, row });
  const place = soft(
    ` on ${runs.length > 1 ? `run ${letterOf(run)}, ` : ""}core ${lane.core} ${lane.unit} ${lane.pipe}`,
  );
  const source = [soft(`${placeOf(run, line)}  `), element("code", {}, run.source[line].text.trim())];
  const flow = [reads, writes]
    .map((names) => names.join(", "))
    .filter(Boolean)
    .join(" → ");
  const lines = isGap
    ? [[element("b", {}, `Idle until ${op}`), place], source, ...waitLines(run, row)]
    : [
        [element("b", {}, `${op}: ${durationText(end - start)}`), place],
        source,
        [
          `${timeText(start)} to ${timeText(end)}${iterationText(run, row)}`,
          run.path.includes(row) && ", on the critical path",
        ],
        [[flow, bytes && counted(bytes, "byte")].filter(Boolean).join(", ")],
        [
          run.shared[row] > 0 &&
            `Slowed by ${cyclesText(run, run.shared[row])}, sharing L2 and HBM with other transfers`,
        ],
        ...waitLines(run, row),
        ...handoverLines(run, row),
      ];
  return lines.map((parts) => element("div", {}, ...parts));
}

const fillTip = whenChanged(
  () => [hoveredBar(), view.unit],
  () => {
    const bar = hoveredBar();
    $("tip").replaceChildren(...(bar ? describeBar(bar) : []));
    $("tip").hidden = !bar;
    $("chart").style.cursor = bar ? "pointer" : "grab";
  },
);

function showTip() {
  fillTip();
  if ($("tip").hidden) return;
  const chart = $("chart").getBoundingClientRect(),
    { offsetWidth: width, offsetHeight: height } = $("tip");
  const x = chart.left + view.pointer.x,
    y = chart.top + view.pointer.y;
  const left = clamp(x + 14, 0, document.documentElement.clientWidth - width - 4);
  const top = y + 22 + height < innerHeight ? y + 22 : Math.max(y - height - 16, 0);
  $("tip").style.translate = `${Math.round(left)}px ${Math.round(top)}px`;
}

const showPinned = whenChanged(
  () => [view.pinned, view.unit],
  () => {
    $("pinned").hidden = !view.pinned;
    $("copy").textContent = "Copy";
    $("details").replaceChildren(...(view.pinned ? describeBar(view.pinned) : []));
  },
);

// navigator.clipboard is refused inside a notebook's frame. Copying a selection is not.
function copyPinned() {
  getSelection().selectAllChildren($("details"));
  if (!document.execCommand("copy")) return;
  getSelection().removeAllRanges();
  $("copy").textContent = "Copied";
}
