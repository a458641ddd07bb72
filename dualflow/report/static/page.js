// The page's data, and ways to put text on the page without ever parsing it as markup.

const byId = (id) => document.getElementById(id);

/** The number in the 16 bits of a half-precision float; an infinity gives NaN. */
function half(bits) {
  const exponent = (bits >> 10) & 31;
  const fraction = (bits & 1023) / 1024;
  if (exponent === 31) return NaN;
  const size = exponent ? (1 + fraction) * 2 ** (exponent - 15) : fraction * 2 ** -14;
  return bits >> 15 ? -size : size;
}

/** Undo `packed` of render.py: arrays in arrays, of which the innermost are typed. */
function unpack({ packed, shape, scale, zero, bytes }) {
  const kinds = {
    uint8: Uint8Array,
    int16: Int16Array,
    float16: Uint16Array,
    float32: Float32Array,
    float64: Float64Array,
  };
  const text = atob(bytes);
  const raw = new Uint8Array(text.length).map((_, at) => text.charCodeAt(at));
  const read = packed === "float16" ? half : Number;
  const flat = new Float64Array(new kinds[packed](raw.buffer)).map((v) => zero + scale * read(v));
  function nest(values, [length, ...inner]) {
    if (!inner.length) return values;
    const size = values.length / length;
    return Array.from({ length }, (_, at) =>
      nest(values.subarray(at * size, (at + 1) * size), inner),
    );
  }
  return nest(flat, shape);
}

/** Undo `packed` and `records` of render.py. */
function revive(_, value) {
  if (value?.packed) return unpack(value);
  if (value?.codes) return value.codes.map((code) => value.levels[code] ?? null);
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

const div = (className, ...children) => element("div", { className }, ...children);
const hint = (text = "") => element("p", { className: "hint" }, text);
const tool = (sign, label, onclick) =>
  element("button", { className: "tool", ariaLabel: label, title: label, onclick }, sign);

/** A user's name for something, which may break at its separators and run right to left. */
const named = (name) =>
  element("bdi", {}, ...name.split(/(?<=[_.|/:])/).flatMap((part) => [part, element("wbr")]));

/** A drop-down list that calls `onchange` after each choice. */
const chooser = (label, options, onchange) =>
  element("select", { ariaLabel: label, onchange }, ...options.map((text) => new Option(text)));

/** A search box. It `finds` a text that has all its words, whatever the case, accents or spacing. */
function searchBox(label, oninput) {
  const box = element("input", { type: "search", placeholder: label, ariaLabel: label, oninput });
  const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
  const between = /[^\p{L}\p{N}]+/gu;
  box.finds = (text) => {
    if (!box.value) return true;
    const letters = plain(text).replace(between, "");
    return plain(box.value)
      .split(between)
      .every((word) => letters.includes(word));
  };
  return box;
}

/** Call `draw` whenever the window's resizing changes the width of `box`. */
function onWidth(box, draw) {
  let width = box.clientWidth;
  addEventListener("resize", () => width !== (width = box.clientWidth) && draw());
}

/** Scroll to `box`, unless its top already lies in the upper half of the window. */
function reveal(box) {
  const { top } = box.getBoundingClientRect();
  if (top < 0 || top > innerHeight / 2) box.scrollIntoView();
}

/** Those of the `parts` that are text, one after another. */
const sentences = (...parts) => parts.filter(Boolean).join(" ");

const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

/** The position of the value that lies nearest to `wanted`. */
const nearest = (values, wanted) =>
  values.reduce(
    (best, v, at) => (Math.abs(v - wanted) < Math.abs(values[best] - wanted) ? at : best),
    0,
  );

function formatter(options) {
  const { format } = new Intl.NumberFormat("en", { signDisplay: "negative", ...options });
  return (value) => (Number.isFinite(value) ? format(value).replace("-", "−") : "–");
}

const number = formatter({
  maximumSignificantDigits: 3,
  maximumFractionDigits: 0,
  roundingPriority: "morePrecision",
});
const whole = formatter({});
const decimal = formatter({ minimumFractionDigits: 2, maximumFractionDigits: 2 });
const percent = formatter({ style: "percent" });
const change = formatter({ style: "percent", signDisplay: "exceptZero" });

/** A format with just the decimals that show a difference of this `size` to two digits or three. */
function resolving(size) {
  const digits = size > 0 ? clamp(Math.ceil(1.5 - Math.log10(size)), 0, 20) : 2;
  return formatter({ minimumFractionDigits: digits, maximumFractionDigits: digits });
}
