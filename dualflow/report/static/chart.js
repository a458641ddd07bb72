// Line charts, and the look that every plot shares.

const INK = "#1b2533", BLUE = "#1f62c9", ORANGE = "#d9660b", GREY = "#8793a3", GRID = "#edf0f4";

/** A name as plotly shows it literally: not as tags, entities, templates or formulas. */
function literal(name, longest = 60) {
  const letters = [...name];
  const short = letters.length > longest ? letters.slice(0, longest - 1).join("") + "…" : name;
  return short.replace(/[&<>%$]/g, (letter) => `&#${letter.charCodeAt(0)};`);
}

function plot(box, traces, layout) {
  const look = {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#586575" },
    margin: { l: 56, r: 8, t: 8, b: 24 },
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
    if (at && next > passed) points.x.push(time), points.y.push(null);
    points.x.push(time), points.y.push(Number.isFinite(y[at]) ? y[at] : null);
  });
  return points;
}

/** The traces of a line: the line itself, and dots for the points that have no neighbour. */
function lineTraces(x, { name, y, colour, width = 1.4, hidden }, breaks) {
  const points = broken(x, y, breaks);
  const alone = (_, at) => points.y[at] !== null && (points.y[at - 1] ?? points.y[at + 1]) == null;
  const dots = { x: points.x.filter(alone), y: points.y.filter(alone) };
  const shared = { visible: !hidden, name: literal(name, 32) };
  return [
    { ...shared, ...points, mode: "lines", line: { color: colour, width } },
    { ...shared, ...dots, mode: "markers", marker: { color: colour, size: 5 }, hoverinfo: "skip" },
  ];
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
  return { ...outline, mode: "none", fill: "toself", fillcolor: `${BLUE}30`, hoverinfo: "skip" };
}

/**
 * Draw `lines` ({name, y, colour}) over `x` into `box`, under a legend that switches them on and
 * off. A `band` ({name, lower, upper}) lies behind them, and `marks` are dotted verticals.
 */
function lineChart(box, { x, lines, axis, band, marks = [], breaks = [], unit = "", height = 220 }) {
  clearChart(box);
  const area = element("div", { role: "img", ariaLabel: lines.map(({ name }) => name).join(", ") });
  const swatch = (style) => element("i", { style });
  const keys = lines.map(({ name, colour, hidden }, at) => {
    const key = element("button", { ariaPressed: !hidden }, swatch(`color: ${colour}`));
    key.append(element("bdi", {}, name));
    key.onclick = () => {
      const visible = key.ariaPressed !== "true";
      key.ariaPressed = visible;
      Plotly.restyle(area, { visible }, [1 + 2 * at, 2 + 2 * at]);
    };
    return key;
  });
  if (band) keys.push(element("span", {}, swatch(`border-top: 10px solid ${BLUE}30`), band.name));
  if (keys.length > 1) box.append(element("p", { className: "legend" }, ...keys));
  box.append(area);

  const traces = lines.flatMap((line) => lineTraces(x, line, breaks));
  const title = (text) => ({ text: literal(text), font: { size: 12 }, standoff: 6 });
  const grid = { gridcolor: GRID, zerolinecolor: "#c5cdd7", automargin: true, exponentformat: "e" };
  const dotted = { color: INK, width: 1, dash: "dot" };
  plot(area, [band ? bandTrace(x, band, breaks) : { visible: false }, ...traces], {
    height,
    hovermode: "x unified",
    xaxis: {
      ...grid, type: axis.dates ? "date" : "linear", title: title(axis.title), zeroline: false,
      spikethickness: 1, spikecolor: GREY, tickangle: 0, exponentformat: "none",
    },
    yaxis: { ...grid, title: title(unit), hoverformat: ".6~g", fixedrange: true },
    shapes: marks.map((at) => (
      { type: "line", x0: at, x1: at, yref: "paper", y0: 0, y1: 1, line: dotted }
    )),
  });
  return area;
}

function clearChart(box) {
  box.querySelectorAll(".js-plotly-plot").forEach((old) => Plotly.purge(old));
  box.replaceChildren();
}

/** Zooming into one of these charts zooms them all. */
function zoomTogether(areas) {
  for (const area of areas) {
    area.on("plotly_relayout", () => {
      const { range, autorange } = area.layout.xaxis;
      const zoom = autorange ? { "xaxis.autorange": true } : { "xaxis.range": [...range] };
      for (const other of areas) if (other !== area) Plotly.update(other, {}, zoom);
    });
  }
}
