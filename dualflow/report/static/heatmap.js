// A heat map of edges: a row for each cause and a column for each effect, as in matrix.csv.

const MOST_COLUMNS = 200;
const MOST_CELLS = 4000;
const FEW_CELLS = 20; // that open at the largest size
const CELL_SIZES = [8, 12, 16, 24, 40]; // pixels; the largest has room for its value

const MEASURES = {
  attention: { about: "Mean attention; each effect's column sums to 1.", format: decimal },
  importance: { about: "How much the effect's error rises without the cause.", format: change },
};

/** `views` have a `title`, a `measure`, `cells` ({cause, effect, value}) and maybe a `count` of all. */
class HeatMap {
  area = element("div", {
    className: "scroll heat",
    tabIndex: 0,
    role: "group",
    ariaLabel: "Heat map",
  });
  reading = element("p", { className: "moment", ariaLive: "polite" });
  note = hint();

  constructor(box, views) {
    this.views = views = views.filter(({ cells }) => cells.length);
    this.size = views[0].cells.length > FEW_CELLS ? 2 : CELL_SIZES.length - 1;
    this.search = searchBox("Find a cause or effect", () => this.draw());
    this.view = chooser(
      "What the heat map shows",
      views.map(({ title }) => title),
      () => this.draw(),
    );
    const zoom = div(
      "group",
      tool("−", "Smaller cells", () => this.zoom(-1)),
      tool("+", "Larger cells", () => this.zoom(1)),
    );
    this.area.onpointerover = ({ target }) =>
      target.matches(".cell") && (this.reading.textContent = target.ariaLabel);
    box.append(div("tools", this.search, this.view, zoom), this.reading, this.area, this.note);
    this.zoom(0);
  }

  zoom(by) {
    this.size = clamp(this.size + by, 0, CELL_SIZES.length - 1);
    this.area.style.setProperty("--cell", `${CELL_SIZES[this.size]}px`);
    this.area.classList.toggle("valued", this.size === CELL_SIZES.length - 1);
  }

  /** Put the `chosen` effect first, and mark it. */
  show(chosen) {
    this.chosen = chosen;
    this.draw();
  }

  /** Whole columns of the effects that the search finds, or that have a cause which it finds. */
  columns(cells) {
    const found = [...Map.groupBy(cells, ({ effect }) => effect)].filter(
      ([effect, own]) =>
        this.search.finds(effect) || own.some(({ cause }) => this.search.finds(cause)),
    );
    const rank = (effect) => 2 * !this.search.finds(effect) + (effect !== this.chosen);
    found.sort(([a], [b]) => rank(a) - rank(b) || a.localeCompare(b, "en", { numeric: true }));
    let count = 0;
    const fits = ([, own], at) => !at || (at < MOST_COLUMNS && (count += own.length) <= MOST_CELLS);
    return { shown: found.filter(fits), total: found.length };
  }

  draw() {
    const { cells, measure, count } = this.views[this.view.selectedIndex];
    const { about, format } = MEASURES[measure];
    const { shown, total } = this.columns(cells);
    const highest = cells.reduce((most, { value }) => Math.max(most, value), 0);
    // Rows come as they are first needed, so that each effect's causes lie together.
    const rows = new Map();
    const parts = [];
    const put = (className, area, text, properties) =>
      parts.push(element("span", { className, style: `grid-area: ${area}`, ...properties }, text));
    const mark = (name) => (this.search.value && this.search.finds(name) ? " found" : "");
    shown.forEach(([effect, own], at) => {
      const current = effect === this.chosen;
      if (current) put("stripe", `2 / ${at + 2} / -1`, "");
      put(`effect${mark(effect)}`, `1 / ${at + 2}`, element("bdi", {}, effect), {
        title: effect,
        ariaCurrent: current,
      });
      for (const { cause, value } of own.toSorted((a, b) => b.value - a.value)) {
        if (!rows.has(cause)) {
          rows.set(cause, rows.size + 2);
          put(`cause${mark(cause)}`, `${rows.get(cause)} / 1`, element("bdi", {}, cause), {
            title: cause,
          });
        }
        const depth = Math.sqrt(Math.max(0, value) / highest) || 0;
        const ariaLabel = `${cause} → ${effect}: ${format(value)}`;
        const area = `${rows.get(cause)} / ${at + 2}; --depth: ${percent(depth)}`;
        put(depth > 0.55 ? "cell deep" : "cell", area, format(value), {
          ariaLabel,
          title: ariaLabel,
          role: "img",
        });
      }
    });
    put("corner", "1 / 1", "cause ↓ effect →");
    const grid = div("grid", ...parts);
    grid.style = `--rows: ${rows.size || 1}; --columns: ${shown.length || 1}`;
    this.area.replaceChildren(grid);
    this.area.scrollTo(0, 0);
    this.reading.textContent = total
      ? "Point at a cell or tap it to read it."
      : "Nothing was found.";
    this.note.textContent = sentences(
      `${about} The darkest is ${format(highest)}.`,
      shown[0]?.[0] === this.chosen && "The chosen target comes first.",
      shown.length < total &&
        `${whole(shown.length)} of ${whole(total)} effects are drawn: search for the others.`,
      cells.length < count &&
        `The page holds the highest ${whole(cells.length)} of ${whole(count)} values.`,
    );
  }
}
