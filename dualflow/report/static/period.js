// The stretch of time that some charts show, and the moment whose values they give.

const MINUTE = 60_000;
const DAY = 1440 * MINUTE;
const FEWEST_STEPS = 4; // that a reader can zoom in on

/** Sends "zoom" when `shown` changes, and "point" when `cursor` does. */
class Period extends EventTarget {
  zoomable = false;
  cursor = null;

  /** `axis` has a `title`, its usual `step`, and says whether it holds `dates`. */
  constructor(axis, [first, last]) {
    super();
    this.axis = axis;
    this.shown = this.whole = first < last ? [first, last] : [first - axis.step, last + axis.step];
  }

  /** A moment in words, as finely as the step calls for. */
  describe(time) {
    const { dates, step, title } = this.axis;
    if (!dates) return `${title} ${+time.toPrecision(12)}`;
    const length = step >= DAY ? 10 : step >= MINUTE ? 16 : step >= 1000 ? 19 : 23;
    return `${new Date(time).toISOString().slice(0, length).replace("T", " ")} ${title}`.trim();
  }

  /** Show this stretch, or the nearest one that lies within the whole and on its steps. */
  show(from, to) {
    if (!this.zoomable) return;
    const [first, last] = this.whole;
    const { step } = this.axis;
    const span = Math.min(Math.max(to - from, FEWEST_STEPS * step), last - first);
    const start = clamp((from + to - span) / 2, first, last - span);
    const snap = (time) => (time < last ? first + Math.round((time - first) / step) * step : last);
    this.shown = [snap(start), snap(start + span)];
    if (!this.includes(this.cursor)) this.cursor = null;
    this.dispatchEvent(new Event("zoom"));
  }

  includes(time) {
    return time >= this.shown[0] && time <= this.shown[1];
  }

  /** Scale the stretch about the cursor, or about its middle. */
  zoom(factor) {
    const [from, to] = this.shown;
    const centre = this.cursor ?? (from + to) / 2;
    this.show(centre - (centre - from) * factor, centre + (to - centre) * factor);
  }

  /** Move by a share of the stretch. */
  shift(share) {
    const [from, to] = this.shown;
    this.show(from + share * (to - from), to + share * (to - from));
  }

  /** Move the cursor, and the stretch with it if it would leave. */
  point(time) {
    const reach = (this.shown[1] - this.shown[0]) / 2;
    if (!this.includes(time)) this.show(time - reach, time + reach);
    this.cursor = time;
    this.dispatchEvent(new Event("point"));
  }

  /** Buttons and two dated fields. Only a period that has them can be zoomed. */
  controls() {
    this.zoomable = true;
    const { dates, step } = this.axis;
    const type = !dates ? "number" : step >= DAY ? "date" : "datetime-local";
    const onchange = () => {
      const [from, to] = fields.map((field) => field.valueAsNumber);
      if (from < to && from < this.whole[1] && to > this.whole[0])
        this.show(Math.max(from, this.whole[0]), Math.min(to, this.whole[1]));
    };
    const fill = () =>
      fields.forEach((field, at) => {
        if (field !== document.activeElement) field.valueAsNumber = this.shown[at];
      });
    const fields = ["From", "To"].map((ariaLabel) =>
      element("input", { type, ariaLabel, step: dates ? "" : "any", onchange, onblur: fill }),
    );
    this.addEventListener("zoom", fill);
    fill();
    const buttons = div(
      "group",
      tool("‹", "Earlier", () => this.shift(-0.5)),
      tool("−", "Zoom out", () => this.zoom(2)),
      tool("+", "Zoom in", () => this.zoom(0.5)),
      tool("›", "Later", () => this.shift(0.5)),
      tool("All", "Whole period", () => this.show(...this.whole)),
    );
    return div("tools period", buttons, div("group", fields[0], "to", fields[1]));
  }
}
