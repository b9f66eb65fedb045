// Canvases, colours, and bars as pixels.

const darkScheme = matchMedia("(prefers-color-scheme: dark)");
const FONT = "11.5px system-ui, sans-serif";
const iterationColours = ["#868e96", ...data.iterationColours]; // the first is for work outside the loop
const iterationShade = (iteration) => (iteration < 0 ? 0 : 1 + (iteration % data.iterationColours.length));

const theme = whenChanged(
  () => darkScheme.matches,
  () => {
    const style = getComputedStyle(document.documentElement),
      names = ["paper", "panel", "rule", "ink", "soft", "accent"];
    return Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`).trim()]));
  },
);

// A cleared pen that counts in CSS pixels.
function penFor(canvas) {
  const pen = canvas.getContext("2d"),
    width = canvas.clientWidth,
    height = canvas.clientHeight;
  const size = [width, height].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.clearRect(0, 0, width, height);
  return Object.assign(pen, { font: FONT, textBaseline: "middle", textAlign: "left", imageSmoothingEnabled: false });
}

function box(pen, colour, x, y, width, height) {
  pen.fillStyle = colour;
  pen.fillRect(x, y, width, height);
}

function write(pen, colour, text, x, y, align = "left") {
  pen.fillStyle = colour;
  pen.textAlign = align;
  pen.fillText(text, x, y);
}

// A colour as [red, green, blue]. On a dark page it is lightened, or the darkest would vanish.
function channels(colour) {
  const lift = darkScheme.matches ? 0.22 : 0;
  return [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16)).map((value) => value + (255 - value) * lift);
}
const cssColour = (colour) => `rgb(${channels(colour)})`;

const palettes = whenChanged(
  () => darkScheme.matches,
  () => ({
    instrs: runs.map((run) => run.instrs.map((instr) => channels(instr.colour))),
    iterations: iterationColours.map(channels),
  }),
);

// How a run's bars look: functions from a row to its colour and its opacity.
function styleOf(run) {
  const { instrs, iterations } = palettes(),
    isMarked = markTest(run),
    byOperation = view.colour === "operation";
  return {
    isMarked,
    colour: byOperation
      ? (row) => instrs[run.number][run.instr[row]]
      : (row) => iterations[iterationShade(run.iteration[row])],
    opacity: view.mark
      ? (row) => (isMarked(row) ? 1 : 0.14)
      : (row) => (byOperation && run.iteration[row] % 2 === 1 ? 0.62 : 1),
  };
}

// Fills one line of RGBA pixels. Each takes the colour of the bar that covers most of it, and is as opaque as its pipe
// is busy. A marked bar wins its pixel however thin it is.
function shadeLane(lane, from, to, pixels) {
  const { start, end, clockMhz } = lane.run,
    { isMarked, colour, opacity } = styleOf(lane.run);
  const width = pixels.length / 4,
    first = from * clockMhz,
    last = to * clockMhz,
    scale = width / (last - first);
  const cover = new Float32Array(width),
    best = new Float32Array(width),
    owner = new Int32Array(width);
  for (let row = firstAfter(lane, first); row < lane.stop && start[row] < last; row++) {
    const left = Math.max((start[row] - first) * scale, 0),
      right = Math.min((end[row] - first) * scale, width);
    const bonus = isMarked(row);
    for (let x = Math.floor(left); x < right; x++) {
      const part = Math.min(right, x + 1) - Math.max(left, x);
      cover[x] += part;
      if (part + bonus > best[x]) {
        best[x] = part + bonus;
        owner[x] = row;
      }
    }
  }
  for (let x = 0; x < width; x++) {
    if (!cover[x]) continue;
    const rgb = colour(owner[x]);
    for (let channel = 0; channel < 3; channel++) pixels[4 * x + channel] = rgb[channel];
    pixels[4 * x + 3] = 255 * (best[x] > 1 ? 1 : opacity(owner[x]) * (0.25 + 0.75 * cover[x]));
  }
}

// An image with a line of pixels for each lane. Stretching those is far quicker than a rectangle for each bar.
function shadeLanes(canvas, lanes, from, to, cssWidth) {
  const width = Math.max(Math.round(cssWidth * devicePixelRatio), 1);
  const image = new ImageData(width, Math.max(lanes.length, 1));
  lanes.forEach((lane, line) =>
    shadeLane(lane, from, to, image.data.subarray(4 * width * line, 4 * width * (line + 1))),
  );
  Object.assign(canvas, { width, height: image.height }).getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

const hatching = whenChanged(
  () => darkScheme.matches,
  () => {
    const tile = element("canvas", { width: 8, height: 8 }),
      pen = tile.getContext("2d");
    for (let step = 0; step < 8; step++) box(pen, theme().rule, step, 7 - step, 1, 1);
    return pen.createPattern(tile, "repeat");
  },
);
