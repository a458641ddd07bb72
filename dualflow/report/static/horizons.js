// One target over all horizons: its error beside the baselines', and its forecast from one origin.

class Horizons {
  slider = byId("origin");

  /** `pick` is called with a horizon that the reader chooses in the chart of errors. */
  constructor(pick) {
    const { steps, origins, rows } = data;
    const lead = data.charts[0].fans.actual[0].length - steps.length;
    this.around = [...Array.from({ length: lead }, (_, at) => at + 1 - lead), ...steps];
    this.errors = countChart(byId("by-horizon"), "horizon", steps, pick);
    this.fan = countChart(byId("fan"), "step", this.around);
    this.slider.max = origins.length - 1;
    this.slider.value = origins.length >> 1;
    this.slider.oninput = () => this.showFan();
    byId("fan-hint").textContent =
      "Choose the origin with this slider, or click or tap a forecast in the chart above." +
      (origins.length < rows
        ? ` The page holds ${whole(origins.length)} of the ${whole(rows)} origins.`
        : "");
  }

  show(target, chart, step, period) {
    Object.assign(this, { target, chart, period });
    const [rmse, linear, naive] = chart.errors;
    const dots = data.steps.length <= 24;
    const lines = [
      { name: withUnit("RMSE", target.unit), y: rmse, tone: "blue", width: 2, dots },
      { name: "the linear flow", y: linear, tone: "green", dash: "dash" },
      { name: data.baseline, y: naive, tone: "grey", dots },
    ];
    this.errors.period.point(step);
    this.errors.show({
      x: data.steps,
      lanes: [{ lines, levels: [{ y: 0 }], height: 220 }],
      marks: [step],
    });
    this.showFan();
  }

  /** Go to the origin nearest to that of the forecast for `time`, made `step` rows before. */
  aimAt(time, step) {
    this.slider.value = nearest(data.origins, time - step * data.axis.step);
    this.showFan();
  }

  showFan() {
    const at = this.slider.valueAsNumber;
    const { level, actual, forecast, offsets } = this.chart.fans;
    const lead = this.around.length - data.steps.length;
    // The fan opens from the reading at its origin.
    const opened = (values, start) => [...Array(lead - 1).fill(NaN), start, ...values];
    const absolute = (values) => values.map((value) => level[at] + value);
    const lane = forecastLane(
      absolute(actual[at]),
      absolute(opened(forecast[at], actual[at][lead - 1])),
      offsets.map((side) => opened(side[at], Number.isNaN(side[at][0]) ? NaN : 0)),
      this.target,
    );
    this.fan.show({ x: this.around, lanes: [{ ...lane, height: 160 }], marks: [0] });
    this.slider.ariaValueText = this.period.describe(data.origins[at]);
    byId("fan-title").textContent = `The forecast from ${this.slider.ariaValueText}`;
  }
}
