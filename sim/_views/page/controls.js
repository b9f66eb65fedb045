// The heading, the controls, the notes and the legend. Each shows `view`, so none can disagree with the chart.

const CHOICES = ["unit", "colour"],
  SWITCHES = ["critical", "arrows", "waits", "listing"];
const inFrame = window !== window.top;
// A plain wheel zooms only where there is nothing to scroll.
const wheelZooms = () => !inFrame && !frame.overflows && document.documentElement.scrollHeight <= innerHeight;
const prefixOf = (run) => (runs.length > 1 ? `${letterOf(run)}: ` : "");

function titleOf(run) {
  const chip = run.device === run.arch ? run.device : `${run.device} (${run.arch})`;
  return `${prefixOf(run)}${run.kernel} on ${chip}${run.name && `, ${run.name}`}: ${decimal(run.timeUs, 1)} µs`;
}

function headingOf(run) {
  const ratio = run.timeUs / runs[0].timeUs;
  const workUs = run.cycles / run.clockMhz,
    vendorUs = run.timeUs - run.launchUs - workUs;
  const work = `${decimal(workUs, 1)} of work (${counted(run.cycles, "cycle")} on ${counted(run.activeCores, "core")})`;
  const vendor =
    Math.abs(vendorUs) < 0.05
      ? ""
      : ` ${vendorUs < 0 ? "−" : "+"} ${decimal(Math.abs(vendorUs), 1)} fitted to the vendor's operator`;
  const against = run.number && Number.isFinite(ratio) ? `, ${decimal(ratio, 2)} × the time of A` : "";
  const parts = soft(` = ${decimal(run.launchUs, 1)} of launch + ${work}${vendor}${against}`);
  const faults = run.faults.map((text) => element("p", { className: "fault" }, text));
  return [element("h1", {}, titleOf(run), parts), ...faults, element("p", {}, run.verdict)];
}

function coreChooser(run) {
  const name = ({ core }) => `${core}${run.pathCores.includes(core) && run.activeCores > 1 ? " (critical)" : ""}`;
  const all = run.cores.length < run.activeCores ? `${run.cores.length} of ${run.activeCores} cores` : "all";
  const options = [new Option(all, "all"), ...run.cores.map((each) => new Option(name(each), each.core))];
  const onchange = ({ target }) => showCore(run, target.value === "all" ? "all" : Number(target.value));
  const chooser = element("select", { id: `core-${run.number}`, onchange }, ...options);
  return element("label", {}, runs.length > 1 ? `Core of ${letterOf(run)}` : "Core", chooser);
}

function* notesOn(run) {
  const shown = view.cores[run.number],
    held = run.cores.map((each) => each.core),
    [core] = run.pathCores;
  if (!run.lanes.length) yield ["The kernel does no work."];
  if (run.simulatedFraction < 1) {
    const share = `${decimal(run.simulatedFraction * 100, 1)}%`;
    yield [
      `An estimate: the lanes show the ${share} that was simulated, on an axis of its own. Busy shares are of the whole run.`,
    ];
  }
  if (shown === "all" && held.length < run.activeCores) {
    const why = held.length < run.tracedCores ? "to_html(cores=…) chooses others" : "The others were not traced";
    yield [`This page holds ${held.length} of ${run.activeCores} cores. ${why}.`];
  }
  if (
    view.critical &&
    core !== undefined &&
    !(shown === "all" ? held : [shown]).some((each) => run.pathCores.includes(each))
  ) {
    const way = held.includes(core)
      ? link(`Show core ${core}`, () => showCore(run, core))
      : "This page does not hold it.";
    yield [`The critical path is on core ${core}. `, way];
  }
}

const showNotes = whenChanged(
  () => [view.cores, view.critical],
  () => {
    const notes = runs.flatMap((run) =>
      Array.from(notesOn(run), (parts) => element("div", {}, prefixOf(run), ...parts)),
    );
    $("notes").replaceChildren(...notes);
  },
);

function swatch(colour, className = "") {
  const made = element("i", { className });
  made.style.color = colour;
  return made;
}
const legendEntry = (colour, name, className) => element("span", {}, swatch(colour, className), name);

function operationLegend(lanes) {
  const instrs = lanes.flatMap((lane) => Array.from(lane.instrs, (number) => lane.run.instrs[number]));
  const entries = Array.from(new Map(instrs.map(({ op, colour }) => [op, colour])), ([op, colour]) => {
    const properties = { ariaPressed: view.mark?.op === op, onclick: () => toggleMark({ op }) };
    return element("button", properties, swatch(cssColour(colour)), op);
  });
  const pale = view.mark ? "pale: not marked" : runs.some((run) => run.iteration.includes(1)) && "pale: odd iterations";
  return [...entries, pale && soft(pale)];
}

function iterationLegend(lanes) {
  const drawn = new Set(),
    byColour = new Map();
  for (const { run, first, stop } of lanes) for (let row = first; row < stop; row++) drawn.add(run.iteration[row]);
  for (const iteration of Int32Array.from(drawn).sort()) {
    const colour = iterationColours[iterationShade(iteration)];
    if (!byColour.has(colour)) byColour.set(colour, []);
    byColour.get(colour).push(iteration);
  }
  const name = (all) =>
    all[0] < 0 ? "outside the loop" : `iteration ${all.slice(0, 2).join(", ")}${all.length > 2 ? ", …" : ""}`;
  return Array.from(byColour, ([colour, all]) => legendEntry(cssColour(colour), name(all)));
}

const showLegend = whenChanged(
  () => [view.cores, view.colour, view.mark, SWITCHES.map((id) => view[id]), darkScheme.matches],
  () => {
    const lanes = shownLanes(),
      entries = view.colour === "operation" ? operationLegend(lanes) : iterationLegend(lanes);
    if (view.critical) entries.push(legendEntry("var(--ink)", "critical path", "line"));
    if (view.arrows && runs.some((run) => run.giver.length)) {
      entries.push(
        legendEntry("var(--accent)", "hands over data", "line"),
        legendEntry("var(--accent)", "frees a slot", "dashes"),
      );
    }
    if (view.waits) {
      const waits = lanes.flatMap((lane) => Array.from(lane.waits, (number) => lane.run.waits[number])).filter(Boolean);
      const colours = new Map(waits.map(({ kind, colour }) => [kind, colour]));
      entries.push(...Array.from(colours, ([kind, colour]) => legendEntry(colour, `waits: ${kind}`, "line")));
    }
    $("legend").replaceChildren(...entries.filter(Boolean));
  },
);

function showControls() {
  for (const id of CHOICES) $(id).value = view[id];
  for (const id of SWITCHES) $(id).checked = view[id];
  for (const run of runs) $(`core-${run.number}`).value = view.cores[run.number];
}

function showStatus() {
  const [from, to] = view.ruler?.toSorted((a, b) => a - b) ?? [];
  $("range").textContent = `${timeText(view.from)} to ${durationText(view.to)}`;
  $("ruler").textContent = view.ruler
    ? `Ruler: ${durationText(to - from)}, from ${timeText(from)} to ${timeText(to)}`
    : "";
  $("hint").textContent = arrowsLeftOut
    ? "Too many hand-overs to draw: zoom in, or point at a bar"
    : `${wheelZooms() ? "Wheel" : "Ctrl+wheel"} zooms, drag pans, click pins, Shift+drag measures`;
}

function setUpControls() {
  document.title = runs.map(titleOf).join("; ");
  $("heading").append(...runs.flatMap(headingOf));
  $("cores").append(...runs.map(coreChooser));
  Object.assign($("unit"), oneClock ? {} : { disabled: true, title: "The runs have different clocks" });
  $("arrows").parentNode.hidden = !runs.some((run) => run.giver.length);
  for (const id of CHOICES) $(id).onchange = () => update({ [id]: $(id).value });
  for (const id of SWITCHES) $(id).onchange = () => update({ [id]: $(id).checked });
}
