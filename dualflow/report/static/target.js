// One target: its forecast against its readings, and its causes' contributions over time.

const PERIODS = 6; // that a reader can step through, where dragging is no option
const picked = { horizon: Infinity, period: 0 };

/** The points of a chart that lie in the picked period, or all of them. */
function inPeriod(values) {
  const { period } = picked,
    size = values.length / PERIODS;
  return Array.from(period ? values.subarray((period - 1) * size, period * size) : values);
}

/** A range about zero that holds all the values of these lanes. */
function rangeOf(...lanes) {
  const reach = Math.max(...lanes.flatMap(({ lines }) => lines[0].y.map((y) => Math.abs(y) || 0)));
  return reach > 0 ? [-reach, reach] : [-1, 1];
}

/** A lane for each cause. They share a scale, but for the target's past, which carries its level. */
function contributionLanes({ target, causes, parts, units, scale, x }) {
  const lanes = causes.map((cause, at) => {
    const y = inPeriod(parts.subarray(at * x.length, (at + 1) * x.length)).map(
      (value) => +(value * units[at] * scale).toPrecision(4),
    );
    const own = cause === target;
    const name = own
      ? "Its own past"
      : typeof cause === "number"
        ? `${whole(cause)} others`
        : cause;
    const lines = [{ name, y, colour: own ? GREY : "#12806a", width: 1 }];
    return { own, lines, labels: [literal(name, 40)], height: causes.length > 3 ? 30 : 50 };
  });
  const others = lanes.filter(({ own }) => !own),
    range = rangeOf(...others);
  for (const lane of lanes) lane.range = lane.own ? rangeOf(lane) : range;
  const ordered = [...others, ...lanes.filter(({ own }) => own)];
  ordered[0].labels.unshift("", "<b>How much each cause moves the forecast</b>");
  return ordered;
}

function drawTarget(chart, unit) {
  const [actual, forecast] = [chart.actual, chart.forecast].map((values) =>
    inPeriod(values).map((value) => chart.zero + value * chart.scale),
  );
  const errors = actual.map((value, at) => +(value - forecast[at]).toPrecision(4));
  function around(values) {
    const [lower, upper] = Array.from(chart.bounds, (by) =>
      values.map((v) => v + by * chart.scale),
    );
    return Number.isNaN(chart.bounds[0]) ? null : { name: "90% interval", lower, upper };
  }
  const estimate = chart.step ? "Forecast" : "Estimate";
  const lines = [
    { name: "Actual", y: actual, colour: ORANGE, width: 2.2 },
    { name: estimate, y: forecast, colour: BLUE },
  ];
  const misses = {
    lines: [{ name: "Error", y: errors, colour: INK, width: 0.8 }],
    labels: [`<b>Error:</b> actual − ${estimate.toLowerCase()}`],
    band: around(forecast.map(() => 0)),
    height: 56,
  };
  const below = [{ ...misses, range: rangeOf(misses) }, ...contributionLanes(chart)];
  const height = below.reduce((left, lane) => left - lane.height - 22, 550); // the page keeps still
  const lanes = [{ lines, band: around(forecast), height }, ...below];
  lineChart(byId("forecast"), {
    x: inPeriod(chart.x),
    axis: data.axis,
    breaks: data.breaks,
    lanes,
    unit,
  });
}

function showTarget({ target, unit, rmse, mae, coverage, n }) {
  const name = data.names[target],
    charts = data.charts.filter((chart) => chart.target === name);
  byId("chosen").textContent = name;
  byId("facts").textContent =
    (charts.at(-1)?.step > 1 ? "Over all horizons: " : "") +
    [
      `RMSE ${number(rmse)} ${unit}`,
      `MAE ${number(mae)} ${unit}`,
      `${whole(n)} readings`,
      coverage === null ? "no interval" : `${percent(coverage)} in the interval`,
    ].join(" · ");
  if (!charts.length) {
    ["forecast", "choices"].map(byId).forEach(clearChart);
    byId("caveats").textContent =
      "To keep this page small, only the targets that gain least on " +
      `${data.baseline} are charted. The predict command gives the forecasts of all.`;
    return;
  }
  picked.horizon = Math.min(picked.horizon, charts.length - 1);
  const draw = () => drawTarget(charts[picked.horizon], unit);
  const pick = (what, options) =>
    chooser(what, options, picked[what], (at) => {
      picked[what] = at;
      draw();
    });
  const ahead = ({ step }) => (step ? `${step} step${step > 1 ? "s" : ""} ahead` : "The present");
  const periods = Array.from({ length: PERIODS }, (_, at) => `Part ${at + 1} of ${PERIODS}`);
  byId("choices").replaceChildren(
    charts.length > 1
      ? pick("horizon", charts.map(ahead))
      : element("span", { className: "hint" }, ahead(charts[0])),
    pick("period", ["Whole period", ...periods]),
  );
  draw();
  const { thinned } = data;
  byId("caveats").textContent =
    "The contributions and a constant add up to the forecast." +
    (thinned
      ? ` The ${whole(thinned.rows)} rows are thinned to at most ${whole(thinned.points)}: the lowest ` +
        "and highest readings and the worst forecast of each short period. The figures use all rows."
      : "");
}
