// The attention heat map: a row for each cause and a column for each effect, as in matrix.csv.

const MOST_GRID = 250_000; // cells; a larger map has a dot for each edge in place of a grid

function drawHeatMap(area, hint, { cause, effect, attention, count }, tallest) {
  const [rows, columns] = [cause, effect].map((ends) => [...new Set(ends.toSorted())]);
  const narrow = area.parentNode.clientWidth < 600;
  area.style.maxWidth = `${280 + 56 * columns.length}px`;
  const key = (node) => `node ${node}`; // names never serve as keys: they may look like dates
  const axis = (nodes, text) => ({
    type: "category",
    categoryarray: nodes.map(key),
    title: { text, standoff: 6 },
    labelalias: Object.fromEntries(
      nodes.map((node) => [key(node), literal(data.names[node], narrow ? 14 : 26)]),
    ),
    tickfont: { size: 10 },
    automargin: true,
    showgrid: false,
    ticks: "",
  });
  const name = (node) => literal(data.names[node]);
  const cells = {
    x: Array.from(effect, key),
    y: Array.from(cause, key),
    text: Array.from(
      attention,
      (weight, at) =>
        `cause: ${name(cause[at])}<br>effect: ${name(effect[at])}<br>attention: ${number(weight)}`,
    ),
    hoverinfo: "text",
  };
  const trace =
    rows.length * columns.length <= MOST_GRID
      ? { type: "heatmap", z: [...attention], coloraxis: "coloraxis", hoverongaps: false }
      : {
          mode: "markers",
          marker: { color: attention, coloraxis: "coloraxis", symbol: "square", size: 4 },
        };
  plot(area, [{ ...cells, ...trace }], {
    height: Math.min(tallest, 240 + 13.5 * rows.length),
    margin: { l: 8, r: 8, t: 8, b: 8 },
    plot_bgcolor: "#fafbfc",
    xaxis: { ...axis(columns, "effect"), side: "top", tickangle: -90 },
    yaxis: { ...axis(rows, "cause"), autorange: "reversed" },
    coloraxis: {
      cmin: 0,
      cmax: attention[0],
      colorscale: [
        [0, "#d3e2f8"],
        [0.4, "#4d88df"],
        [1, "#0b2a5e"],
      ],
      colorbar: {
        thickness: 8,
        lenmode: "pixels",
        len: 110,
        y: 1,
        yanchor: "top",
        outlinewidth: 0,
        xpad: 2,
      },
    },
  });
  hint.textContent =
    "Mean attention; each effect's column sums to 1. Where the axes name only some " +
    "nodes, point at a cell for its names, or drag to zoom in; a double click zooms out." +
    (count > cause.length
      ? ` The highest ${whole(cause.length)} of ${whole(count)} weights are drawn.`
      : "");
}

{
  const box = byId("heat"),
    hint = element("p", { className: "hint" });
  const area = element("div", { role: "img", ariaLabel: "Heat map of attention" });
  const draw = () => drawHeatMap(area, hint, data.heat[views.selectedIndex], +box.dataset.tallest);
  const views = chooser(
    "Layer and head",
    data.heat.map(({ title }) => title),
    0,
    draw,
  );
  box.append(data.heat.length > 1 ? views : "", hint, area);
  setTimeout(() => fitWidth(box, draw)); // after what lies above it on the page
}
