// A table that sorts by the column whose heading is pressed.

const { compare: byName } = new Intl.Collator("en", { numeric: true });

/**
 * Fill `table` with a row for each item, and return the rows in the items' order. A column has a
 * `title` and an item's `value`, and may `show` that value as text and give it a `tone`.
 */
function sortableTable(table, columns, items) {
  const rows = items.map((item) =>
    element(
      "tr",
      {},
      ...columns.map((column, at) => {
        const value = column.value(item),
          text = column.show?.(value) ?? value ?? "–";
        return at
          ? element("td", { className: column.tone?.(value) ?? "" }, text)
          : element("th", { scope: "row" }, element("bdi", {}, text));
      }),
    ),
  );
  const body = element("tbody", {}, ...rows);

  function sort({ value }, head) {
    const sign = head.ariaSort === "ascending" ? -1 : 1;
    for (const other of heads) other.ariaSort = null;
    head.ariaSort = sign > 0 ? "ascending" : "descending";
    const order = items
      .map((item, at) => [value(item), rows[at]])
      .sort(([a], [b]) => {
        if (a == null || b == null) return (a == null) - (b == null); // blanks go last either way
        return sign * (typeof a === "string" ? byName(a, b) : a - b);
      });
    body.replaceChildren(...order.map(([, row]) => row));
  }

  const heads = columns.map((column) => {
    const head = element("th", { scope: "col" }, element("button", {}, column.title));
    return Object.assign(head, { onclick: () => sort(column, head) });
  });
  table.replaceChildren(element("thead", {}, element("tr", {}, ...heads)), body);
  return rows;
}
