// One target at one horizon: its forecast against its readings, and its causes' contributions.

const TARGET_HEIGHT = 560; // of all lanes with their legends, so that the page keeps still
const INTERVAL = `${percent(data.level)} interval`;
const ESTIMATE = data.steps[0] ? "Forecast" : "Estimate";
const OWN = data.soft ? "Corrections" : "Its own past";

const ahead = (step) => (step ? `${step} step${step > 1 ? "s" : ""} ahead` : "the present");
const withUnit = (text, unit) => (unit ? `${text} (${unit})` : text);
const plus = (values, others) => values.map((value, at) => value + others[at]);

/** The readings and the forecast in its interval, which `offsets` give about it. */
function forecastLane(actual, forecast, offsets, { unit, rmse }, { read, joined } = {}) {
  const [lower, upper] = offsets.map((offset) => plus(forecast, offset));
  return {
    lines: [
      { name: withUnit("Actual", unit), y: actual, joined: read, tone: "orange", width: 2.2 },
      { name: ESTIMATE, y: forecast, joined, tone: "blue" },
    ],
    band: { name: INTERVAL, lower, upper, joined },
    format: resolving(rmse),
  };
}

/** A lane for each cause. They share a scale, but for the target's past, which carries its level. */
function contributionLanes({ causes, parts, constant, joined }, horizon, format) {
  const [own, ...others] = causes.map((cause, at) => {
    const name = !at ? OWN : typeof cause === "number" ? `${whole(cause)} other causes` : cause;
    const line = { name, y: parts[at][horizon], joined, tone: at ? "green" : "grey", width: 1 };
    return {
      lines: [line],
      scale: at ? "causes" : null,
      height: causes.length > 3 ? 36 : 56,
      format,
    };
  });
  const lanes = others.length && !own.lines[0].y.some(Boolean) ? others : [...others, own];
  lanes[0].title = `The ${ESTIMATE.toLowerCase()} is a constant of ${format(constant[horizon])} plus these contributions`;
  return lanes;
}

/** What a `Chart` shows of a target, `step` rows ahead. */
function targetChart(target, chart, step) {
  const horizon = data.shown.indexOf(step);
  const forecast = chart.forecast[horizon];
  const offsets = chart.offsets.map((side) => side[horizon]);
  const top = forecastLane(chart.actual, forecast, offsets, target, chart);
  const shortest = (error) => (chart.angle ? error - 360 * Math.round(error / 360) : error);
  const y = chart.actual.map((value, at) => shortest(value - forecast[at]));
  const name = `Error: actual − ${ESTIMATE.toLowerCase()}`;
  const errors = {
    lines: [{ name, y, joined: chart.read, tone: "ink", width: 0.8 }],
    band: { lower: offsets[0], upper: offsets[1], joined: chart.joined },
    scale: "error",
    height: 64,
    format: top.format,
  };
  const below = [errors, ...contributionLanes(chart, horizon, top.format)];
  const left = below.reduce((rest, lane) => rest - lane.height - 20, TARGET_HEIGHT);
  return { x: chart.x, lanes: [{ ...top, height: Math.max(170, left) }, ...below] };
}

/** The target's errors, `step` rows ahead, in one line. */
function targetFacts({ unit }, { errors }, step) {
  const [rmse, , naive, mae, coverage, count] = errors.map(
    (values) => values[step - data.steps[0]],
  );
  const size = (value) => `${number(value)} ${unit}`.trim();
  return [
    `RMSE ${size(rmse)} (${data.baseline}: ${number(naive)})`,
    `MAE ${size(mae)}`,
    Number.isNaN(coverage) ? "no interval" : `${percent(coverage)} in the interval`,
    `${whole(count)} readings`,
  ].join(" · ");
}

/** What the charts of every target leave out. */
function omissions() {
  const { shown, steps, rows, points } = data;
  const some = `To keep the page small, ${shown.length} of the ${steps.length} horizons can be chosen.`;
  const thinned =
    `The ${whole(rows)} rows are thinned to at most ${whole(points)}: the lowest and highest ` +
    "reading and the worst forecast of each short period. The figures use all rows.";
  return sentences(shown.length < steps.length && some, points < rows && thinned);
}
