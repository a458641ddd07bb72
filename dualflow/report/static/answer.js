// A chart for each node of an answer, drawn one by one so that the first are soon there.

for (const { name, about, x, lines, marks } of data.panels) {
  const box = element("div", { style: "min-height: 200px" });
  const top = element(
    "div",
    { className: "top" },
    element("h3", {}, element("bdi", {}, name)),
    element("span", { className: "hint" }, about),
  );
  byId("panels").append(element("div", { className: "card" }, top, box));
  const colours = lines.length > 1 ? [ORANGE, BLUE] : [BLUE];
  const coloured = lines.map((line, at) => ({ ...line, colour: colours[at], width: 1.8 }));
  setTimeout(() =>
    lineChart(box, {
      x,
      lanes: [{ lines: coloured, height: 150, range: data.range }],
      marks,
      axis: data.axis,
    }),
  );
}
