// The runs, unpacked from what data.py wrote. A run's rows are numbered lane by lane, in order of time, and each of
// its columns is a typed array. A bar is {run, row}, both numbers.

const data = JSON.parse(document.getElementById("data").textContent);
const runs = data.runs;

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Float64Array(await new Response(stream).arrayBuffer());
}

async function prepare(run, number) {
  const columns = Object.entries(run.columns).map(async ([name, text]) => [name, await unpack(text)]);
  const { gap, length, predStep, ...rest } = Object.fromEntries(await Promise.all(columns));
  for (const [name, column] of Object.entries(rest)) run[name] = new Int32Array(column);
  run.number = number;
  run.start = new Float64Array(gap.length);
  run.end = new Float64Array(gap.length);
  run.pred = new Int32Array(gap.length);
  for (let row = 0, end = 0, pred = 0; row < gap.length; row++) {
    run.start[row] = end + gap[row];
    run.end[row] = end = run.start[row] + length[row];
    run.pred[row] = pred += predStep[row];
  }
  run.lane = new Int32Array(gap.length);
  let first = 0;
  run.lanes.forEach((lane, place) => {
    const stop = first + lane.count;
    Object.assign(lane, { run, first, stop });
    lane.instrs = new Set(run.instr.subarray(first, stop));
    lane.waits = new Set(run.wait.subarray(first, stop));
    run.lane.fill(place, first, stop);
    first = stop;
  });
}

await Promise.all(runs.map(prepare));

const laneOf = (run, row) => run.lanes[run.lane[row]];
const instrOf = (run, row) => run.instrs[run.instr[row]];
const letterOf = (run) => String.fromCharCode(65 + run.number);
const placeOf = (run, line) => `${run.source[line].file}:${run.source[line].line}`;
const spanOf = ({ run, row }) => [runs[run].start[row], runs[run].end[row]].map((cycle) => cycle / runs[run].clockMhz);

// The lane's first row that ends after `cycle`, or `lane.stop`.
function firstAfter(lane, cycle) {
  let low = lane.first,
    high = lane.stop;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (lane.run.end[middle] > cycle) high = middle;
    else low = middle + 1;
  }
  return low;
}

function nearestRow(lane, cycle) {
  const { start, end } = lane.run,
    row = Math.min(firstAfter(lane, cycle), lane.stop - 1);
  return row > lane.first && cycle - end[row - 1] < start[row] - cycle ? row - 1 : row;
}

// When the pipe last worked before a row. If a window hides that, it is the window's start.
function idleSince(lane, row) {
  if (row > lane.first) return lane.run.end[row - 1];
  return lane.workedUntil >= 0 ? lane.workedUntil : Math.min(lane.run.traced[0], lane.run.start[row]);
}

// The places in a column that hold `value`.
function placesOf(column, value) {
  const places = [];
  for (let at = column.indexOf(value); at >= 0; at = column.indexOf(value, at + 1)) places.push(at);
  return places;
}
