// Line charts, and the look that every plot shares.

const INK = "#1b2533",
  BLUE = "#1f62c9",
  ORANGE = "#d9660b",
  GREY = "#8793a3",
  GRID = "#edf0f4";
const BAND = `${BLUE}33`;

/** A name as plotly shows it literally: not as tags, entities, templates or formulas. */
function literal(name, longest = 60) {
  const letters = [...name];
  const short = letters.length > longest ? letters.slice(0, longest - 1).join("") + "…" : name;
  return short.replace(/[&<>%$]/g, (letter) => `&#${letter.charCodeAt(0)};`);
}

/** A range with room for a line that runs along its ends. */
const padded = ([low, high]) => [low - (high - low) / 40, high + (high - low) / 40];

function plot(box, traces, layout) {
  const look = {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#586575" },
    hoverlabel: { bgcolor: "#fff", bordercolor: "#c5cdd7", font: { color: INK }, namelength: -1 },
    showlegend: false,
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // a finger scrolls the page
  };
  const options = { responsive: true, displayModeBar: false, showTips: false };
  box.style.height = `${layout.height}px`;
  return Plotly.newPlot(box, traces, { ...look, ...layout }, options);
}

/** Points with a null between those on either side of a break, so that the line stops there. */
function broken(x, y, breaks) {
  const points = { x: [], y: [] };
  let next = 0;
  x.forEach((time, at) => {
    const passed = next;
    while (breaks[next] <= time) next++;
    if (at && next > passed) (points.x.push(time), points.y.push(null));
    (points.x.push(time), points.y.push(Number.isFinite(y[at]) ? y[at] : null));
  });
  return points;
}

/** The traces of a line: the line itself, and dots for the points that have no neighbour. */
function lineTraces(x, { name, y, colour, width = 1.2 }, breaks) {
  const points = broken(x, y, breaks);
  const alone = (_, at) => points.y[at] !== null && (points.y[at - 1] ?? points.y[at + 1]) == null;
  const dots = { x: points.x.filter(alone), y: points.y.filter(alone) };
  const traces = [
    { ...points, name: literal(name, 32), mode: "lines", line: { color: colour, width } },
    { ...dots, mode: "markers", marker: { color: colour, size: 5 }, hoverinfo: "skip" },
  ];
  return traces.filter((trace) => trace.x.length);
}

/** A band between two lines, as one closed outline for each unbroken stretch. */
function bandTrace(x, { lower, upper }, breaks) {
  const [low, high] = [lower, upper].map((y) => broken(x, y, breaks));
  const outline = { x: [], y: [] };
  let start = 0;
  [...low.y, null].forEach((value, at) => {
    if (value !== null) return;
    for (const axis of ["x", "y"]) {
      const back = high[axis].slice(start, at).reverse();
      outline[axis].push(...low[axis].slice(start, at), ...back, null);
    }
    start = at + 1;
  });
  return { ...outline, mode: "none", fill: "toself", fillcolor: BAND, hoverinfo: "skip" };
}

/**
 * Draw `lanes` one below another over the same `x`. A lane has `lines` ({name, y, colour}) and a
 * `height`, and may have a `band` ({name, lower, upper}), a `range`, and `labels` above it, which
 * are plotly's markup. The first lane gets the legend. `marks` are dotted verticals.
 */
function lineChart(box, { x, axis, lanes, unit = "", marks = [], breaks = [] }) {
  clearChart(box);
  const [{ lines, band }] = lanes;
  const key = (name, style) => element("span", {}, element("i", { style }), name);
  const keys = lines.map(({ name, colour }) => key(name, `color: ${colour}`));
  if (band) keys.push(key(band.name, `border-top: 10px solid ${BAND}`));
  if (keys.length > 1) box.append(element("p", { className: "legend" }, ...keys));
  const area = element("div", { role: "img", ariaLabel: lines.map(({ name }) => name).join(", ") });
  box.append(area);

  const title = (text) => ({ text: literal(text), font: { size: 12 }, standoff: 4 });
  const grid = {
    gridcolor: GRID,
    zerolinecolor: "#c5cdd7",
    automargin: true,
    tickfont: { size: 11 },
  };
  const above = ({ labels = [] }) => 8 + 15 * labels.length;
  const total = lanes.reduce((sum, lane) => sum + lane.height + above(lane), 0);
  // Dates go in as text, because plotly would move a number into the reader's time zone.
  const place = (at) => (axis.dates && at !== null ? new Date(at).toISOString().slice(0, -1) : at);
  const brief = formatter({ maximumSignificantDigits: 2, notation: "compact" });
  const line = { color: INK, width: 1, dash: "dot" };
  const layout = {
    height: total + 48,
    margin: { l: 48, r: 8, t: 6, b: 42 },
    hovermode: "x unified",
    hoversubplots: "axis",
    xaxis: {
      ...grid,
      type: axis.dates ? "date" : "linear",
      title: title(axis.title),
      anchor: "free",
      position: 0,
      zeroline: false,
      tickangle: 0,
      exponentformat: "none",
      spikethickness: 1,
      spikecolor: GREY,
    },
    shapes: marks
      .map(place)
      .map((at) => ({ type: "line", x0: at, x1: at, yref: "paper", y0: 0, y1: 1, line })),
    annotations: [],
  };
  let used = 0;
  const traces = lanes.flatMap((lane, at) => {
    const top = 1 - (used += above(lane)) / total,
      bottom = 1 - (used += lane.height) / total;
    const id = at ? at + 1 : "";
    layout[`yaxis${id}`] = {
      ...grid,
      domain: [bottom, top],
      title: title(at ? "" : unit),
      fixedrange: true,
      hoverformat: ".6~g",
      exponentformat: "e",
      ticklabelstandoff: 3,
      ...(lane.range && {
        range: padded(lane.range),
        tickvals: lane.range,
        ticktext: lane.range.map(brief),
      }),
    };
    if (lane.labels) {
      layout.annotations.push({
        text: lane.labels.join("<br>"),
        showarrow: false,
        align: "left",
        borderpad: 0,
        font: { color: INK },
        xref: "paper",
        x: 0,
        xanchor: "left",
        yref: "paper",
        y: top,
        yanchor: "bottom",
      });
    }
    const drawn = lane.lines.flatMap((one) => lineTraces(x, one, breaks));
    if (lane.band) drawn.unshift(bandTrace(x, lane.band, breaks));
    return drawn.map((trace) => ({ ...trace, x: trace.x.map(place), yaxis: `y${id}` }));
  });
  plot(area, traces, layout);
}

function clearChart(box) {
  box.querySelectorAll(".js-plotly-plot").forEach((old) => Plotly.purge(old));
  box.replaceChildren();
}
