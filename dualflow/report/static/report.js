// The report's controls: choosing a target changes the charts, the graph and the table of causes.

const WHOLE_GRAPH = { nodes: 400, edges: 1500 }; // the most that can still be read
const targets = new Map(data.targets.map((target) => [target.target, target]));
const arrows = data.edges.filter(({ cause, effect }) => cause !== effect);
let chosen = data.targets[0].target;

const against = (title, field) => ({
  title,
  value: (target) => target[field],
  show: (ratio) => change(ratio === null ? null : ratio - 1),
  tone: (ratio) => (ratio > 1 + data.tie ? "bad" : (ratio ?? 1) < 1 - data.tie ? "good" : ""),
});
const rows = sortableTable(
  byId("targets"),
  [
    { title: "Target", value: ({ target }) => data.names[target] },
    against(data.baseline.includes("mean") ? "vs mean" : "vs last", "naive"),
    against("vs linear", "linear"),
    { title: "R²", value: ({ r2 }) => r2, show: (r2) => (r2 < -9 ? "<−9" : decimal(r2)) },
  ],
  data.targets,
);

function showCauses() {
  const { unit } = targets.get(chosen),
    field = (name) => (edge) => edge[name];
  const columns = [
    {
      title: "Cause",
      value: ({ cause }) => (cause === chosen ? "Its own past" : data.names[cause]),
    },
    { title: "Importance", value: field("importance"), show: change },
    {
      title: `Contribution (RMS${unit && `, ${unit}`})`,
      value: field("contribution"),
      show: number,
    },
    { title: "Attention", value: field("attention"), show: decimal },
    { title: "Check", value: field("verdict"), tone: (verdict) => verdict },
    { title: "Lag", value: field("lag"), show: whole },
  ];
  const wide = byId("graph").clientWidth > 600,
    checked = "verdict" in data.edges[0];
  const shown = columns.filter((_, at) => (at < 4 || checked) && (wide || (at !== 2 && at !== 5)));
  byId("inputs-title").replaceChildren("Causes of ", element("bdi", {}, data.names[chosen]));
  sortableTable(
    byId("inputs"),
    shown,
    data.edges.filter(({ effect }) => effect === chosen),
  );
}

function showGraph() {
  const box = byId("graph"),
    wide = box.clientWidth > 600,
    near = !wide || !scope.selectedIndex;
  const given = arrows.filter((edge) => edge.given);
  const graph = near
    ? neighbourhood(chosen, arrows, wide ? 2 : 1)
    : {
        layers: flowLayers([...data.names.keys()], given),
        edges: arrows.filter((e) => e.given || e.verdict),
      };
  const focused = box.contains(document.activeElement);
  drawGraph(box, graph, near, (node) =>
    targets.has(node)
      ? element("button", { ariaCurrent: node === chosen, onclick: () => choose(node) })
      : null,
  );
  if (graph.omitted) {
    box.append(
      element(
        "p",
        { className: "hint" },
        `Less important edges not drawn: ${whole(graph.omitted)}.`,
      ),
    );
  }
  if (focused) box.querySelector("[aria-current=true]").focus({ preventScroll: true });
  showCauses();
}

function choose(node) {
  chosen = node;
  rows.forEach((row, at) => {
    const current = data.targets[at].target === node;
    Object.assign(row, { ariaCurrent: current, tabIndex: current ? 0 : -1 });
  });
  showTarget(targets.get(node));
  showGraph();
}

const scope = chooser(
  "Part of the graph",
  ["Around the chosen target", "The whole graph"],
  0,
  showGraph,
);
if (data.names.length <= WHOLE_GRAPH.nodes && arrows.length <= WHOLE_GRAPH.edges)
  byId("scope").append(scope);

rows.forEach((row, at) => (row.onclick = () => choose(data.targets[at].target)));
byId("targets").tBodies[0].onkeydown = byId("filter").onkeydown = (event) => {
  const visible = [...byId("targets").tBodies[0].rows].filter((row) => !row.hidden);
  const at = visible.indexOf(event.target);
  const next = visible[{ ArrowDown: at + 1, ArrowUp: at - 1, Enter: Math.max(0, at) }[event.key]];
  if (!next) return;
  event.preventDefault();
  next.click();
  next.focus();
};
byId("filter").oninput = ({ target: { value } }) => {
  const wanted = value.trim().toLowerCase();
  for (const row of rows) row.hidden = !row.cells[0].textContent.toLowerCase().includes(wanted);
};

fitWidth(byId("graph"), () => choose(chosen));

const epochs = data.history.map(({ epoch }) => epoch);
for (const [field, name] of [
  ["train_loss", "Training loss"],
  ["val_error", "Validation error"],
]) {
  const lines = [{ name, y: data.history.map((entry) => entry[field]), colour: BLUE, width: 2 }];
  const chart = {
    x: epochs,
    lanes: [{ lines, height: 160 }],
    axis: { title: "epoch" },
    marks: [data.best],
  };
  setTimeout(() => lineChart(byId(field), chart));
}
