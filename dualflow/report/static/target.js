// One target: its forecast against its readings, and its causes' contributions over time.

const CAUSE_COLOURS = [BLUE, ORANGE, "#12906a", "#b0469b", "#b39300", "#38a7c9"];
let horizonShown = Infinity;

function contributionLines({ target, causes, parts, units, scale, x }) {
  const own = causes[0] === target;
  return causes.map((cause, at) => {
    const values = parts.subarray(at * x.length, (at + 1) * x.length);
    const y = Array.from(values, (value) => +(value * units[at] * scale).toPrecision(4));
    // A target's own past carries its level, which would flatten the other lines.
    if (own && !at) return { name: "Its own past", y, colour: GREY, hidden: causes.length > 1 };
    const name = typeof cause === "number" ? `${whole(cause)} other causes` : cause;
    return { name, y, colour: CAUSE_COLOURS[at - own] };
  });
}

function drawTarget(chart, unit) {
  const inUnits = (values, shift = 0) => (
    Array.from(values, (value) => chart.zero + (value + shift) * chart.scale)
  );
  const [lower, upper] = Array.from(chart.bounds, (shift) => inUnits(chart.forecast, shift));
  const shared = { x: chart.x, axis: data.axis, breaks: data.breaks, unit };
  const lines = [
    { name: "Actual", y: inUnits(chart.actual), colour: INK, width: 1.2 },
    { name: chart.step ? "Forecast" : "Estimate", y: inUnits(chart.forecast), colour: BLUE, width: 1.2 },
  ];
  const band = Number.isNaN(chart.bounds[0]) ? null : { name: "90% interval", lower, upper };
  zoomTogether([
    lineChart(byId("forecast"), { ...shared, lines, band, height: 230 }),
    lineChart(byId("contributions"), { ...shared, lines: contributionLines(chart), height: 180 }),
  ]);
}

function showTarget({ target, unit, rmse, mae, coverage, n }) {
  const name = data.names[target], charts = data.charts.filter((chart) => chart.target === name);
  byId("chosen").textContent = name;
  byId("facts").textContent = [
    `RMSE ${number(rmse)} ${unit}`, `MAE ${number(mae)} ${unit}`, `${whole(n)} readings`,
    coverage === null ? "no interval" : `${percent(coverage)} in the interval`,
  ].join(" · ") + (charts.at(-1)?.step > 1 ? " · over all horizons" : "");
  if (!charts.length) {
    ["forecast", "contributions", "horizon"].map(byId).forEach(clearChart);
    byId("caveats").textContent = "To keep this page small, only the targets that gain least on "
      + `${data.baseline} are charted. \`dualflow predict\` gives the forecasts of all.`;
    return;
  }
  const ahead = ({ step }) => (step ? `${step} step${step > 1 ? "s" : ""} ahead` : "The present");
  const draw = (at) => drawTarget(charts[(horizonShown = at)], unit);
  const shown = Math.min(horizonShown, charts.length - 1);
  byId("horizon").replaceChildren(
    charts.length > 1
      ? chooser("Horizon", charts.map(ahead), shown, draw)
      : element("span", { className: "hint" }, ahead(charts[0])),
  );
  draw(shown);
  const { thinned } = data;
  byId("caveats").textContent = "Contributions and a constant add up to the forecast. Press a name "
    + "to show or hide its line; drag to zoom in, and double-click to zoom out."
    + (thinned ? ` The ${whole(thinned.rows)} rows are thinned to at most ${whole(thinned.points)}: `
      + "the lowest, the highest and the worst forecast of each period. The figures use all rows." : "");
}
