// The source beside the lanes, and the marks that choosing a line puts on them.

function sourceLine(run, number, hasBars, most) {
  const { line, text, share, fileNumber } = run.source[number],
    above = run.source[number - 1];
  const cost = element("span", { className: "share" }, share > 0 && percent(share));
  cost.style.setProperty("--share", `${(100 * share) / most}%`);
  const code = element("span", { className: "text", title: hasBars ? "" : text.trim() }, text.trim());
  code.style.marginLeft = `${text.match(/^\s*/)[0].replaceAll("\t", "    ").length / 2}ch`; // halved, to save room
  const parts = [cost, element("span", { className: "number" }, String(line)), code];
  const made = element(hasBars ? "button" : "div", { className: "code" }, ...parts);
  made.classList.toggle("after-gap", above?.fileNumber === fileNumber && above.line < line - 1);
  if (hasBars) made.onclick = () => toggleMark({ run: run.number, line: number });
  return made;
}

function scrollToLine(line) {
  const panel = $("source"),
    top = line.offsetTop - panel.scrollTop;
  if (top < 24 || top > panel.clientHeight - 24) panel.scrollTop = line.offsetTop - panel.clientHeight / 2;
}

// An element for each line of the run whose source is shown. The panel opens at the costliest.
const sourceLines = whenChanged(
  () => view.sourceRun,
  () => {
    const run = runs[view.sourceRun],
      withBars = new Set([...run.instrs, ...run.waits].map((each) => each.line));
    const most = run.source.reduce((most, line) => Math.max(most, line.share), 1e-9),
      files = [];
    const lines = run.source.map(({ file, fileNumber }, number) => {
      files[fileNumber] ??= element("section", {}, element("h2", {}, file));
      return files[fileNumber].appendChild(sourceLine(run, number, withBars.has(number), most));
    });
    $("source").replaceChildren(...files);
    const costliest = lines[run.source.findIndex((line) => line.share === most)];
    if (costliest) scrollToLine(costliest);
    const tabs = runs.map((each) => {
      const onclick = () => update({ sourceRun: each.number });
      return element("button", { ariaPressed: each === run, onclick }, `Run ${letterOf(each)}`);
    });
    $("tabs").replaceChildren(...(runs.length > 1 ? tabs : []), "Share of the critical path, by line");
    return lines;
  },
);

function highlight(className, bar) {
  $("source").querySelector(`.${className}`)?.classList.remove(className);
  const line = bar?.run === view.sourceRun ? sourceLines()[instrOf(runs[bar.run], bar.row).line] : null;
  line?.classList.add(className);
  return line;
}

const showPinnedLine = whenChanged(
  () => [view.pinned, view.sourceRun, view.listing],
  () => {
    const line = highlight("pinned", view.pinned);
    if (line) scrollToLine(line);
  },
);

function* markedRows(lane, isMarked = markTest(lane.run)) {
  for (let row = lane.first; row < lane.stop; row++) if (isMarked(row)) yield row;
}

// The marked bars of the cores that are shown, in order of time.
const markedBars = whenChanged(
  () => [view.mark, view.cores],
  () => {
    const barsOf = (lane) =>
      Array.from(markedRows(lane), (row) => {
        return { run: lane.run.number, row, us: lane.run.start[row] / lane.run.clockMhz };
      });
    return view.mark
      ? shownLanes()
          .flatMap(barsOf)
          .sort((a, b) => a.us - b.us)
      : [];
  },
);

// Goes on from the pinned bar if that is marked, or else from the edge of the view.
function stepThroughMarks(step) {
  const bars = markedBars(),
    at = bars.findIndex(({ run, row }) => run === view.pinned?.run && row === view.pinned.row);
  const fresh = step > 0 ? bars.findIndex((bar) => bar.us >= view.from) : bars.findLastIndex((bar) => bar.us < view.to);
  if (bars.length) goTo(bars.at(at >= 0 ? (at + step) % bars.length : fresh));
}

function markSummary(run) {
  const { instrs } = marks()[run.number],
    bars = markedBars().filter((bar) => bar.run === run.number);
  const own = bars.filter(({ row }) => instrs[run.instr[row]]),
    held = bars.length - own.length;
  const cycles = own.reduce((sum, { row }) => sum + run.end[row] - run.start[row], 0);
  const parts = own.length || !held ? [`${counted(own.length, "instruction")}, ${cyclesText(run, cycles)}`] : [];
  if (held) parts.push(`holds up ${counted(held, "instruction")}`);
  return (runs.length > 1 ? `${letterOf(run)}: ` : "") + parts.join(", and ");
}

const showMark = whenChanged(
  () => [view.mark, view.cores, view.unit, view.sourceRun],
  () => {
    const { mark } = view,
      { lines } = marks()[view.sourceRun];
    sourceLines().forEach((line, number) => line.localName === "button" && (line.ariaPressed = lines[number]));
    $("marked").hidden = !mark;
    if (!mark) return;
    const name = element("b", {}, mark.op ?? placeOf(runs[mark.run], mark.line));
    $("marked-text").replaceChildren(name, " ", runs.map(markSummary).join("; "));
  },
);

function showSource() {
  $("source-panel").hidden = !view.listing;
  $("side").hidden = $("grip").hidden = !(view.listing || view.mark || view.pinned);
  showMark();
  showPinnedLine();
}

const showHoveredLine = () => highlight("hovered", hoveredBar());
