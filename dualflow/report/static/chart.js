// Lanes over one period, to be read and zoomed with a mouse, a finger or the keyboard.

const DRAG = 10; // pixels from which a press selects a stretch
const HOW_TO_READ =
  "Point, tap or use the arrow keys to read values. Drag sideways or press + and − to zoom.";

class Chart {
  lanes = [];
  x = [];
  moment = element("p", { className: "moment" });
  frame = element("div", { className: "chart", role: "slider", tabIndex: 0 });

  /** `pick` is called with the time of a click, a tap or Enter. */
  constructor(box, period, pick = () => {}) {
    Object.assign(this, { period, pick });
    box.append(this.frame);
    period.addEventListener("zoom", () => this.drawSoon());
    period.addEventListener("point", () => this.read());
    onWidth(this.frame, () => this.drawSoon());
    this.followPointer();
    this.frame.onkeydown = (event) => this.press(event);
  }

  /** Show `lanes` over `x`, with dotted vertical `marks` and shaded `spans` ([from, to]). */
  show({ x, lanes, marks = [], spans = [] }) {
    for (const { plot } of this.lanes) Plotly.purge(plot);
    // Dates go in as text, because plotly would move a number into the reader's time zone.
    this.place = (at) => (this.period.axis.dates ? new Date(at).toISOString().slice(0, -1) : at);
    const places = Array.from(x, this.place);
    const upright = (from, to) => ({
      x0: this.place(from),
      x1: this.place(to),
      yref: "paper",
      y0: 0,
      y1: 1,
    });
    const dotted = { type: "line", line: { color: colour("ink"), width: 1, dash: "dot" } };
    const shade = colour("alarm");
    const shaded = {
      type: "rect",
      layer: "below",
      fillcolor: shade,
      line: { color: shade, width: 1 },
    };
    this.shapes = [
      ...marks.map((at) => ({ ...upright(at, at), ...dotted })),
      ...spans.map((span) => ({ ...upright(...span), ...shaded })),
    ];
    this.x = x;
    this.lanes = lanes.map((spec) => new Lane(spec, places));
    this.lanes[0].legend.prepend(this.moment);
    this.frame.ariaLabel = lanes[0].lines.map(({ name }) => name).join(", ");
    this.frame.replaceChildren(...this.lanes.map(({ box }) => box));
    this.drawSoon();
  }

  /** Many charts draw one by one, so that the first are soon there and the page stays alive. */
  drawSoon() {
    this.frame.ariaBusy = true;
    this.read();
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.draw());
  }

  /** Draw the period, with each lane's range fitted to what lies within it. */
  draw() {
    const { axis, shown } = this.period;
    const visible = [...this.x.keys()].filter((at) => this.period.includes(this.x[at]));
    const extents = this.lanes.map((lane) => lane.extent(visible));
    const reach = (scale) =>
      Math.max(
        0,
        ...extents
          .filter((_, at) => this.lanes[at].scale === scale)
          .flatMap(([low, high]) => [-low, high]),
      );
    const xaxis = {
      type: axis.dates ? "date" : "linear",
      range: shown.map(this.place),
      zeroline: false,
      tickangle: 0,
      ...(axis.dates && { nticks: Math.ceil(this.width / 90) }),
      exponentformat: "none",
      ...(!axis.dates && shown[1] - shown[0] <= 8 * axis.step && { dtick: axis.step }),
    };
    this.lanes.forEach((lane, at) => {
      const range = lane.scale ? [-reach(lane.scale), reach(lane.scale)] : extents[at];
      const showticklabels = at === 0 || at === this.lanes.length - 1;
      lane.draw(range, { ...xaxis, showticklabels }, this.shapes);
    });
    this.frame.ariaBusy = null;
  }

  /** Give the values at the cursor, or else at the end of the period. */
  read() {
    if (!this.x.length) return;
    const { cursor, shown } = this.period;
    const time = this.x[(this.at = nearest(this.x, cursor ?? shown[1]))];
    this.moment.textContent = this.period.describe(time);
    for (const lane of this.lanes) lane.read(this.at);
    this.frame.classList.toggle("pointing", cursor !== null && this.period.includes(time));
    this.frame.style.setProperty("--cursor", `${this.pixelOf(time)}px`);
    this.frame.ariaValueNow = time;
    this.frame.ariaValueText = this.lanes.map(({ legend }) => legend.textContent).join("");
  }

  get width() {
    return this.frame.clientWidth - MARGIN.left - MARGIN.right;
  }

  pixelOf(time) {
    const [from, to] = this.period.shown;
    return MARGIN.left + ((time - from) / (to - from)) * this.width;
  }

  timeOf({ clientX }) {
    const [from, to] = this.period.shown;
    const pixel = clientX - this.frame.getBoundingClientRect().left - MARGIN.left;
    return from + clamp(pixel / this.width, 0, 1) * (to - from);
  }

  followPointer() {
    const { frame, period } = this;
    let start = null;
    const dragged = (event) =>
      period.zoomable && start && Math.abs(event.clientX - start.clientX) > DRAG
        ? [this.timeOf(start), this.timeOf(event)].sort((a, b) => a - b)
        : null;
    const select = (span) => {
      const [left, right] = span?.map((time) => this.pixelOf(time)) ?? [0, 0];
      frame.style.setProperty("--from", `${left}px`);
      frame.style.setProperty("--span", `${right - left}px`);
    };
    frame.onpointerdown = (event) => {
      if (event.button) return;
      start = event;
      frame.setPointerCapture(event.pointerId);
    };
    frame.onpointermove = (event) => {
      period.point(this.timeOf(event));
      select(dragged(event));
    };
    frame.onpointerup = (event) => {
      const span = dragged(event);
      if (span) return period.show(...span);
      period.point(this.timeOf(event));
      this.pick(this.x[this.at]);
    };
    frame.onlostpointercapture = () => select((start = null));
    frame.ondblclick = () => period.show(...period.whole);
  }

  press(event) {
    const { period, x, at } = this;
    const go = (to) => period.point(x[clamp(to, 0, x.length - 1)]);
    const page = Math.ceil(x.filter((time) => period.includes(time)).length / 10);
    const action = {
      ArrowLeft: () => go(at - 1),
      ArrowRight: () => go(at + 1),
      PageUp: () => go(at - page),
      PageDown: () => go(at + page),
      Home: () => go(0),
      End: () => go(Infinity),
      "+": () => period.zoom(0.5),
      "=": () => period.zoom(0.5),
      "-": () => period.zoom(2),
      Escape: () => period.show(...period.whole),
      Enter: () => this.pick(x[at]),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }
}

/** A chart over whole numbers, such as epochs or steps ahead, that needs no zoom. */
const countChart = (box, title, x, pick) =>
  new Chart(box, new Period({ title, step: 1 }, [x[0] - 0.2, x.at(-1) + 0.2]), pick);
