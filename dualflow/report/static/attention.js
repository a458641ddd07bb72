// The heat map of an attention folder.

const views = data.heat.map(({ cause, effect, values, ...view }) => {
  const cell = (value, at) => ({
    cause: data.names[cause[at]],
    effect: data.names[effect[at]],
    value,
  });
  return { ...view, cells: Array.from(values, cell) };
});
new HeatMap(byId("heat"), views).show(null);
