// The page's data, and ways to put text on the page without ever parsing it as markup.

const byId = (id) => document.getElementById(id);

/** Undo `packed` and `records` of render.py. */
function revive(_, value) {
  if (value?.packed) {
    const kinds = { float32: Float32Array, float64: Float64Array, int16: Int16Array };
    const text = atob(value.bytes),
      bytes = new Uint8Array(text.length);
    for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
    return new kinds[value.packed](bytes.buffer);
  }
  if (!value?.fields) return value;
  const row = (at) => value.fields.map((field, column) => [field, value.columns[column][at]]);
  return value.columns[0].map((_, at) => Object.fromEntries(row(at)));
}

const data = JSON.parse(byId("data").textContent, revive);

/** An element with these properties; children that are strings become text. */
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** A drop-down list that calls `choose` with the position of the choice. */
function chooser(label, options, selectedIndex, choose) {
  const list = element("select", { ariaLabel: label }, ...options.map((text) => new Option(text)));
  return Object.assign(list, { selectedIndex, onchange: () => choose(list.selectedIndex) });
}

/** Call `draw` now, and again whenever `box` changes its width. */
function fitWidth(box, draw) {
  let width = box.clientWidth;
  addEventListener("resize", () => {
    if (width !== (width = box.clientWidth)) draw();
  });
  draw();
}

function formatter(options) {
  const { format } = new Intl.NumberFormat("en", options);
  return (value) => (value == null ? "–" : format(value).replace("-", "−"));
}

const number = formatter({ maximumSignificantDigits: 3 });
const whole = formatter({});
const decimal = formatter({ minimumFractionDigits: 2, maximumFractionDigits: 2 });
const percent = formatter({ style: "percent" });
const change = formatter({ style: "percent", signDisplay: "exceptZero" });
