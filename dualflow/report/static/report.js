// The report's controls: the charts, the causes, the graph and the heat map follow one target.

const targets = new Map(data.targets.map((target) => [target.target, target]));
const charts = new Map(data.charts.map((chart) => [chart.target, chart]));
const checked = data.edges.filter(({ verdict }) => verdict);
const arrows = data.edges.filter(({ cause, effect }) => cause !== effect);
let chosen;

const horizon = chooser("Horizon", data.shown.map(ahead), showHorizon);
horizon.selectedIndex = data.shown.length - 1;
const step = () => data.shown[horizon.selectedIndex];
byId("horizon").append(data.shown.length > 1 ? horizon : hint(ahead(step())));

const period = new Period(data.axis, data.period);
byId("forecast").append(period.controls());
const forecast = new Chart(byId("forecast"), period, (time) => horizons?.aimAt(time, step()));
const horizons =
  data.steps.length > 1
    ? new Horizons((wanted) => {
        horizon.selectedIndex = nearest(data.shown, wanted);
        showHorizon();
      })
    : null;

const list = new Table(byId("targets"), {
  columns: [
    ["target", "Target", "text"],
    ["naive", data.soft ? "vs mean" : "vs last", "ratio"],
    ["linear", "vs linear", "ratio"],
    ["r2", "R²", "decimal"],
    ["coverage", "Cover", "coverage"],
  ],
  order: ["naive", -1],
  search: "Find a target",
  tag: ({ caused }) => !caused && "no cause",
  pick: ({ target }, look) => choose(target, look),
});

const causes = new Table(byId("inputs-table"), {
  columns: [
    ["name", "Cause", "text"],
    ["importance", "Importance", "change"],
    ["verdict", "Verdict", "verdict"],
    ["contribution", "Contribution", "number"],
    ["attention", "Attention", "decimal"],
    ["lag", "Lag", "whole"],
  ],
  order: ["importance", -1],
  search: "Find a cause",
});

const graph = new Graph(byId("graph"), {
  edges: arrows.map(({ cause, effect, importance, verdict }) => ({
    cause,
    effect,
    strength: importance / 2,
    style: verdict ?? "",
    indirect: !verdict,
    about: [importance !== null && `importance ${change(importance)}`, verdict]
      .filter(Boolean)
      .join(", "),
  })),
  places: data.places,
  keys: [
    ["thick", "Thicker: more important"],
    ["unsupported", "Not supported by the data"],
    ["untested", "Untested"],
    ["missing", "Likely missing from the graph"],
  ],
  choosable: (node) => targets.has(node),
  pick: (node) => choose(node, true),
});

const heat = new HeatMap(byId("heat"), [
  heatView("Importance", "importance", arrows),
  heatView("Attention", "attention", data.edges),
]);

function heatView(title, measure, edges) {
  const cells = edges.map(({ cause, effect, [measure]: value }) => ({ cause, effect, value }));
  return { title, measure, cells: cells.filter(({ value }) => value !== null) };
}

/** Make `name` the target. If the reader wants to `look`, its chart comes into view. */
function choose(name, look) {
  chosen = name;
  byId("chosen").textContent = name;
  list.mark(targets.get(name));
  showHorizon();
  graph.show(name);
  heat.show(name);
  if (look) reveal(byId("target"));
}

/** All that follows both the target and the horizon. The period stays as it is. */
function showHorizon() {
  const target = targets.get(chosen);
  const chart = charts.get(chosen);
  for (const id of ["horizon", "forecast", "horizons"]) byId(id)?.toggleAttribute("hidden", !chart);
  showCauses(target, chart);
  if (!chart) {
    byId("facts").textContent = `RMSE ${number(target.rmse)} ${target.unit}`;
    byId("caveats").textContent =
      `To keep the page small, only the ${whole(charts.size)} targets that gain least on ` +
      `${data.baseline} are charted. The predict command gives the forecasts of all.`;
    return;
  }
  byId("facts").textContent = targetFacts(target, chart, step());
  byId("caveats").textContent = `${HOW_TO_READ} ${omissions()}`;
  forecast.show(targetChart(target, chart, step()));
  horizons?.show(target, chart, step(), period);
}

function showCauses({ unit }, chart) {
  const at = step() - data.steps[0];
  const rows = data.edges
    .filter(({ effect }) => effect === chosen)
    .map((edge) => {
      const sizes = chart?.sizes[chart.links.indexOf(edge.cause)];
      const here = sizes && { contribution: sizes[0][at], importance: sizes[1][at] };
      return { ...edge, ...here, name: edge.cause === chosen ? OWN : edge.cause };
    });
  causes.search.value = "";
  causes.fill(rows);
  const when = !horizons ? "" : chart ? `, ${ahead(step())}` : ", over all horizons";
  byId("inputs-title").replaceChildren("Causes of ", named(withUnit(chosen, unit)), when);
}

function showVerdicts() {
  const groups = [["All verdicts", checked], ...Map.groupBy(checked, ({ verdict }) => verdict)];
  const fill = () => table.fill(groups[filter.selectedIndex][1], checked.length);
  const options = groups.map(([verdict, edges]) => `${verdict} (${whole(edges.length)})`);
  const filter = chooser("Verdict", options, fill);
  const table = new Table(byId("verdicts"), {
    columns: [
      ["cause", "Cause", "text"],
      ["effect", "Effect", "text"],
      ["verdict", "Verdict", "verdict"],
      ["importance", "Importance", "change"],
      ["lag", "Lag", "whole"],
      ["p_value", "p-value", "chance"],
    ],
    order: ["p_value", -1],
    search: "Find an edge",
    tools: [filter],
  });
  fill();
}

function showTraining(field, name, levels = []) {
  const x = data.history.map(({ epoch }) => epoch);
  const lines = [
    { name, y: data.history.map((entry) => entry[field] ?? NaN), tone: "blue", width: 2 },
  ];
  countChart(byId(field), "epoch", x).show({
    x,
    lanes: [{ lines, levels, height: 150 }],
    marks: [data.best],
  });
}

list.fill(data.targets);
choose(data.targets[0].target, false);
showVerdicts();
showTraining("train_loss", "Training loss");
// A gain that is only a tie must not fill the chart.
showTraining("val_error", "Validation error", [{ y: 1 }, { y: 1 - data.tie }]);
