// A table to search, and to sort by the column whose heading is pressed.

const { compare: byName } = new Intl.Collator("en", { numeric: true });
const PAGE = 200; // rows that are added at a time
const SEARCH_FROM = 4; // rows

/** How each kind of column will `show` a value, and the `tone` that it may give it. */
const KINDS = {
  text: { show: (text) => (text ? named(text) : "–") },
  verdict: { show: (text) => text ?? "–", tone: (text) => text ?? "" },
  time: { show: (text) => text ?? "–" },

  number: { show: number },
  whole: { show: whole },
  signed: { show: (value) => (value > 0 ? "+" : "") + number(value) },
  decimal: { show: (value) => (value < -9 ? "<−9" : decimal(value)) },
  change: { show: change },
  chance: { show: (p) => (p !== null && p < 1e-4 ? "<0.0001" : number(p)) },
  ratio: {
    show: (ratio) => change((ratio ?? NaN) - 1),
    tone: (ratio) => (ratio > 1 + data.tie ? "bad" : (ratio ?? 1) < 1 - data.tie ? "good" : ""),
  },
  coverage: {
    show: percent,
    tone: (share) => ((share ?? 1) < data.level - data.shortfall ? "bad" : ""),
  },
};

/**
 * Each of the `columns` is [field, title, kind]. With a `search` label, a long table gets a search
 * box, beside any other `tools`. `pick` makes rows choosable; `tag` may add a word to a row's name.
 */
class Table {
  items = [];
  body = element("tbody");
  count = element("span", { className: "hint", ariaLive: "polite" });

  constructor(box, { columns, search = "Search", tools = [], pick, tag, order }) {
    Object.assign(this, { columns, pick, tag, order, tools });
    this.search = searchBox(search, () => this.refresh());
    this.heads = columns.map(([field, title, kind]) => {
      const onclick = () => this.sortBy(field);
      return element(
        "th",
        { scope: "col", className: kind, onclick },
        element("button", {}, title),
      );
    });
    const head = element("thead", {}, element("tr", {}, ...this.heads));
    this.scroller = div(
      "scroll",
      element("table", { className: pick ? "choosable" : "" }, head, this.body),
    );
    this.scroller.onscroll = ({ target: { scrollTop, scrollHeight, clientHeight } }) => {
      if (scrollTop + 2 * clientHeight > scrollHeight) this.extend(this.body.rows.length + PAGE);
    };
    if (pick) this.body.onkeydown = this.search.onkeydown = (event) => this.press(event);
    this.bar = div("tools", this.search, ...tools, this.count);
    box.classList.add("table");
    box.append(this.bar, this.scroller);
  }

  /** Show these items, of `total` in all. */
  fill(items, total = items.length) {
    Object.assign(this, { items, total });
    this.bar.hidden = total < SEARCH_FROM && !this.tools.length;
    this.refresh();
  }

  sortBy(field) {
    this.order = [field, this.order?.[0] === field ? -this.order[1] : 1];
    this.refresh();
  }

  refresh() {
    const texts = this.columns.filter(([, , kind]) => ["text", "verdict", "time"].includes(kind));
    this.found = this.items.filter((item) =>
      this.search.finds(texts.map(([field]) => item[field]).join(" ")),
    );
    const [sorted, sign] = this.order ?? [];
    const blank = (value) => value == null || Number.isNaN(value);
    if (sorted)
      this.found.sort(({ [sorted]: a }, { [sorted]: b }) => {
        if (blank(a) || blank(b)) return blank(a) - blank(b); // blanks go last either way
        return sign * (typeof a === "string" ? byName(a, b) : a - b);
      });
    this.columns.forEach(([field], at) => {
      this.heads[at].ariaSort = field !== sorted ? null : sign > 0 ? "ascending" : "descending";
    });
    const { length } = this.found;
    this.count.textContent = length < this.total ? `${whole(length)} of ${whole(this.total)}` : "";
    this.body.replaceChildren();
    this.extend(PAGE);
    this.scroller.scrollTop = 0;
  }

  /** Add rows until there are `length`, or all. */
  extend(length) {
    this.body.append(
      ...this.found.slice(this.body.rows.length, length).map((item) => this.row(item)),
    );
    this.markRows();
  }

  row(item) {
    const cells = this.columns.map(([field, , kind], at) => {
      const { show, tone } = KINDS[kind];
      const className = `${kind} ${tone?.(item[field]) ?? ""}`;
      return element(
        at ? "td" : "th",
        { className, ...(!at && { scope: "row" }) },
        show(item[field]),
      );
    });
    if (this.tag?.(item)) cells[0].append(" ", element("small", {}, this.tag(item)));
    return element("tr", { onclick: () => this.pick?.(item, true) }, ...cells);
  }

  /** Mark the row of this item, and scroll the table, but not the page, to it. */
  mark(item) {
    const at = this.found.indexOf((this.current = item));
    this.extend(at + 1);
    const { scroller } = this;
    const row = this.body.rows[at];
    if (!row) return;
    const lowest = row.offsetTop + row.offsetHeight - scroller.clientHeight;
    scroller.scrollTop = clamp(
      scroller.scrollTop,
      lowest,
      row.offsetTop - this.heads[0].offsetHeight,
    );
  }

  markRows() {
    if (!this.pick) return;
    const current = this.found.indexOf(this.current);
    [...this.body.rows].forEach((row, at) => {
      const entry = current >= 0 && current < this.body.rows.length ? current : 0;
      Object.assign(row, { ariaCurrent: at === current, tabIndex: at === entry ? 0 : -1 });
    });
  }

  /** Arrows go from row to row. `pick` is told whether the reader wants to go and look. */
  press(event) {
    const at = [...this.body.rows].indexOf(event.target);
    const next = { ArrowDown: at + 1, ArrowUp: at - 1, Enter: Math.max(0, at) }[event.key];
    if (!this.found[next]) return;
    event.preventDefault();
    this.extend(next + 1);
    this.body.rows[next].focus();
    this.pick(this.found[next], event.key === "Enter");
  }
}
