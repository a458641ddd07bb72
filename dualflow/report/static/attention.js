// The heat map of an attention folder.

const views = data.heat.map(({ title, cause, effect, attention, count }) => ({
  title,
  about:
    "Mean attention; each effect's column sums to 1." +
    (count > cause.length
      ? ` The page holds the highest ${whole(cause.length)} of ${whole(count)}.`
      : ""),
  format: decimal,
  cells: Array.from(attention, (value, at) => ({
    cause: data.names[cause[at]],
    effect: data.names[effect[at]],
    value,
  })),
}));
new HeatMap(byId("heat"), views).show(null);
