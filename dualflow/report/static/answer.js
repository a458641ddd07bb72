// The sections of an answer: tables, charts over one period, and a graph.

let period = null;
let chartSection = null;

function showTable(section, { columns, rows, search, spans }) {
  /** Zoom the charts to a row's span, with as much again on either side. */
  function pick(row, look) {
    const [from, to] = spans[rows.indexOf(row)];
    const margin = Math.max(to - from, 10 * period.axis.step);
    period.show(from - margin, to + margin);
    period.point(from);
    table.mark(row);
    if (look) reveal(chartSection);
  }
  const box = section.appendChild(div("card"));
  const table = new Table(box, { columns, search, pick: spans && pick });
  table.fill(rows);
}

function showCharts(section, { axis, extent, panels, zoomable }) {
  [period, chartSection] = [new Period(axis, extent), section];
  const grid = div("panels");
  if (zoomable) section.append(hint(HOW_TO_READ), period.controls());
  section.append(grid);
  for (const { name, about, x, marks, spans, wide, kind, resolution, ...lane } of panels) {
    const box = div(
      wide ? "card whole" : "card",
      div("top", element("h3", {}, named(name)), hint(about)),
    );
    grid.append(box);
    const format = { change, percent, number }[kind] ?? resolving(resolution);
    new Chart(box, period).show({
      x,
      marks,
      spans,
      lanes: [{ ...lane, format, height: wide ? 200 : 150 }],
    });
  }
}

function showGraph(section, { edges, places, keys }) {
  const nodes = [...new Set(edges.flatMap(({ cause, effect }) => [cause, effect]))].sort(byName);
  function pick(node) {
    centre.selectedIndex = nodes.indexOf(node);
    graph.scope.selectedIndex = 0;
    graph.show(node);
    reveal(section);
  }
  const box = section.appendChild(div("card"));
  const centre = chooser("Chosen node", nodes, () => pick(nodes[centre.selectedIndex]));
  const graph = new Graph(box, { edges, places, keys, choosable: () => true, pick });
  box.firstChild.append(centre);
  centre.selectedIndex = nodes.indexOf(edges[0].effect);
  graph.scope.selectedIndex = places && box.clientWidth > 600 ? 1 : 0;
  graph.show(edges[0].effect);
}

data.sections.forEach(({ part, ...contents }, at) => {
  const show = { table: showTable, charts: showCharts, graph: showGraph }[part];
  show(byId(`part-${at}`), contents);
});
