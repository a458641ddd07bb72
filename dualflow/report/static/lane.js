// One plot of a chart, under a legend that gives its values. Plotly only ever sees numbers.

const MARGIN = { left: 52, right: 8 };
const LOW = 100; // pixels; a lower lane names only the ends of its range
const brief = formatter({ maximumSignificantDigits: 3, notation: "compact" });
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

/** The positions of the points, in runs that a line connects. */
function runsOf(y, joined) {
  const runs = [];
  y.forEach((value, at) => {
    if (!Number.isFinite(value)) return;
    if (runs.at(-1)?.at(-1) === at - 1 && (joined?.[at] ?? true)) runs.at(-1).push(at);
    else runs.push([at]);
  });
  return runs;
}

/** The values of each run, with a null after it, at which plotly lifts the pen. */
const strung = (runs, values) => runs.flatMap((run) => [...run.map((at) => values[at]), null]);

/** The traces of a line: the line itself, and dots for points that have no neighbour. */
function lineTraces(x, { y, joined, tone, width = 1.3, dash, dots }) {
  const runs = runsOf(y, joined);
  const through = (some) => ({ x: strung(some, x), y: strung(some, y) });
  const alone = runs.filter((run) => dots || run.length === 1);
  const color = colour(tone);
  return [
    { ...through(runs), mode: "lines", line: { color, width, dash } },
    { ...through(alone), mode: "markers", marker: { color, size: 3 + width } },
  ].filter((trace) => trace.x.length);
}

/** A band between two lines, as one closed outline for each run. */
function bandTrace(x, { lower, upper, joined }) {
  const runs = runsOf(lower, joined);
  const round = (out, back) =>
    runs.flatMap((run) => [
      ...run.map((at) => out[at]),
      ...run.map((at) => back[at]).reverse(),
      null,
    ]);
  const look = { mode: "none", fill: "toself", fillcolor: colour("band") };
  return { x: round(x, x), y: round(lower, upper), ...look };
}

/**
 * A lane has `lines` ({name, y, tone}), a `height` and a `format` for its values. It may have a
 * `title`, a `band` ({name, lower, upper}), `levels` ({name, y}) to keep in view, which are
 * ruled if named, and a `floor` above which its scale is logarithmic. Lanes of one `scale` share a
 * range about zero. Where a line's `joined` is 0, it does not come from the point before.
 */
class Lane {
  plot = div("plot");
  readers = [];

  constructor(spec, x) {
    Object.assign(this, { levels: [], format: number }, spec);
    const { title, lines, band, format } = this;
    this.rules = this.levels.filter(({ name }) => name);
    const key = (name, style, read) => {
      const value = element("b");
      this.readers.push((at) => (value.textContent = read(at)));
      return element(
        "span",
        {},
        element("i", { style }),
        element("bdi", {}, name),
        " ",
        value,
        " ",
      );
    };
    const keys = lines.map(({ name, y, tone, dash }) =>
      key(name, `color: var(--${tone}); border-top-style: ${dash ? "dashed" : "solid"}`, (at) =>
        Number.isFinite(y[at]) ? format(y[at]) : "none",
      ),
    );
    if (band?.name && band.lower.some(Number.isFinite)) {
      const between = (at) =>
        Number.isFinite(band.lower[at])
          ? `${format(band.lower[at])} to ${format(band.upper[at])}`
          : "none";
      keys.push(key(band.name, "border-top: 10px solid var(--band)", between));
    }
    keys.push(
      ...this.rules.map(({ name, y }) => key(name, "border-top: 1px dashed", () => format(y))),
    );
    this.legend = element("p", { className: "legend" }, ...keys);
    this.box = div("lane", title ? element("h4", {}, title) : "", this.legend, this.plot);
    this.plot.style.height = `${this.height}px`;
    const lifted = (line) =>
      this.floor ? { ...line, y: line.y.map((y) => Math.max(y, this.floor)) } : line;
    this.traces = [
      ...(band ? [bandTrace(x, band)] : []),
      ...lines.flatMap((line) => lineTraces(x, lifted(line))),
    ];
  }

  /** Give the values of the point `at` in the legend. */
  read(at) {
    for (const reader of this.readers) reader(at);
  }

  /** The lowest and highest that the lane draws at these positions. */
  extent(positions) {
    const all = [...this.lines.map(({ y }) => y), this.band?.lower ?? [], this.band?.upper ?? []];
    const values = all.flatMap((y) => positions.map((at) => y[at]));
    return [...values, ...this.levels.map(({ y }) => y)]
      .filter(Number.isFinite)
      .reduce(([low, high], v) => [Math.min(low, v), Math.max(high, v)], [Infinity, -Infinity]);
  }

  /** Draw the values from `low` to `high` over plotly's `xaxis`, with the chart's `shapes`. */
  draw([low, high], xaxis, shapes) {
    if (!(low <= high)) [low, high] = [0, 0];
    const ticks = this.height < LOW && { tickvals: [low, high], ticktext: [low, high].map(brief) };
    if (this.floor) [low, high] = [this.floor, Math.max(high, 10 * this.floor)].map(Math.log10);
    const room = (high - low) / 20 || Math.abs(high) / 100 || 1;
    const grid = { gridcolor: colour("grid"), zerolinecolor: colour("border") };
    const across = { type: "line", xref: "paper", x0: 0, x1: 1 };
    const line = { color: colour("soft"), width: 1, dash: "dash" };
    const below = xaxis.showticklabels ? 34 : 0;
    const layout = {
      width: this.plot.clientWidth,
      height: this.height + below,
      margin: { l: MARGIN.left, r: MARGIN.right, t: 6, b: 6 + below, pad: 3, autoexpand: false },
      font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: colour("soft") },
      showlegend: false,
      xaxis: { ...grid, ...xaxis },
      yaxis: {
        ...grid,
        type: this.floor ? "log" : "linear",
        range: [low - room, high + room],
        ticklabeloverflow: "allow",
        ...(this.floor && { dtick: high - low > 2 ? 1 : "D2", minorloglabels: "complete" }),
        ...(this.format === percent || this.format === change ? { tickformat: "~%" } : ticks),
      },
      shapes: [...shapes, ...this.rules.map(({ y }) => ({ ...across, y0: y, y1: y, line }))],
    };
    this.plot.style.height = `${layout.height}px`;
    Plotly.react(this.plot, this.traces, layout, { staticPlot: true });
  }
}
