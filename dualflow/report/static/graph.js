// The causal graph: around one target from left to right, or the whole of it from top to bottom.

const MOST_NEAR = 12,
  MOST_FAR = 5; // edges drawn at the target, and into each of its causes
const BOX_HEIGHT = 42;

/** The layers and edges around `target`: up to two steps upstream and one downstream. */
function neighbourhood(target, edges, steps) {
  const seen = new Set([target]),
    drawn = [];
  let omitted = 0;
  function step(from, near, far, most) {
    const found = from.flatMap((node) => {
      const all = edges.filter((edge) => edge[near] === node && !drawn.includes(edge));
      omitted += Math.max(0, all.length - most);
      return all.slice(0, most);
    });
    drawn.push(...found);
    return found.map((edge) => edge[far]).filter((node) => !seen.has(node) && seen.add(node));
  }
  const causes = step([target], "effect", "cause", MOST_NEAR);
  const effects = step([target], "cause", "effect", MOST_NEAR);
  const far = steps > 1 ? step(causes, "effect", "cause", causes.length > 6 ? 1 : MOST_FAR) : [];
  const layers = [far, causes, [target], effects].filter((nodes) => nodes.length);
  return { layers, edges: drawn, omitted };
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/** An arrow between two boxes, in coordinates `along` and `across` the flow. */
function arrow(edge, from, to, depth, point) {
  const width = 1 + 3 * Math.min(1, Math.max(0, edge.importance ?? 0) / 2) ** 0.7;
  const leaves = to.along >= from.along ? 1 : -1,
    arrives = to.along > from.along ? 1 : -1;
  const aside = (other, own) =>
    own.across + 14 * Math.tanh((other.across - own.across) / 90) + 4 * (1 - arrives);
  const [a, b] = [aside(to, from), aside(from, to)];
  const start = from.along + (leaves * depth) / 2,
    tip = to.along - (arrives * depth) / 2;
  const end = tip - arrives * 7,
    bend = Math.min(70, Math.abs(end - start) / 2 + (leaves === arrives ? 0 : 24));
  const line = `M${point(start, a)} C${point(start + leaves * bend, a)} ${point(end - arrives * bend, b)} ${point(end, b)}`;
  const wing = 3 + width / 2;
  const about = [`importance ${change(edge.importance)}`, edge.verdict].filter(Boolean).join(", ");
  return shape(
    "g",
    { class: `edge ${edge.verdict ?? ""}` },
    shape("title", {}, `${data.names[edge.cause]} → ${data.names[edge.effect]}: ${about}`),
    shape("path", { class: "line", d: line, "stroke-width": width }),
    shape("path", {
      class: "tip",
      d: `M${point(end, b - wing)} L${point(tip, b)} L${point(end, b + wing)}`,
    }),
  );
}

/** Draw `layers` of nodes into `box`. `button(node)` gives a target's button, or null. */
function drawGraph(box, { layers, edges }, sideways, button) {
  const room = box.clientWidth;
  const slots = sideways
    ? Math.max(...layers.map((nodes) => nodes.length))
    : Math.max(1, Math.floor(room / 96));
  const rows = wrapped(layers, slots),
    places = arrange(rows, edges, slots);
  const width = sideways
    ? Math.min(170, (room - 30 * (rows.length - 1)) / rows.length)
    : room / slots - 6;
  const pitch = sideways
    ? {
        along: Math.min(320, (room - width) / Math.max(1, rows.length - 1)),
        across: BOX_HEIGHT + 6,
      }
    : { along: BOX_HEIGHT + 46, across: room / slots };
  const depth = sideways ? width : BOX_HEIGHT;
  const point = (along, across) => (sideways ? [along, across] : [across, along]);
  const centre = (node) => ({
    along: places.get(node).layer * pitch.along + depth / 2,
    across: (places.get(node).across + 0.5) * pitch.across,
  });

  const arrows = edges.map((edge) =>
    arrow(edge, centre(edge.cause), centre(edge.effect), depth, point),
  );
  const boxes = new Map(
    rows.flat().map((node) => {
      const [x, y] = point(centre(node).along, centre(node).across),
        name = data.names[node];
      const made = Object.assign(button(node) ?? element("span"), {
        className: "node",
        title: name,
      });
      made.style = `left: ${x - width / 2}px; top: ${y - BOX_HEIGHT / 2}px; width: ${width}px; height: ${BOX_HEIGHT}px`;
      made.append(
        element("bdi", {}, ...name.split(/(?<=[_.|/:])/).flatMap((part) => [part, element("wbr")])),
      );
      made.onpointerenter = () => trace(node);
      made.onfocus = () => made.matches(":focus-visible") && trace(node);
      made.onpointerleave = made.onblur = () => trace(null);
      return [node, made];
    }),
  );
  const [wide, high] = point((rows.length - 1) * pitch.along + depth, slots * pitch.across);
  const drawing = element("div", {
    className: "drawing",
    style: `width: ${wide}px; height: ${high}px`,
  });
  drawing.append(shape("svg", { "aria-hidden": true }, ...arrows), ...boxes.values());
  box.replaceChildren(drawing);

  /** Fade all but a node's own edges and neighbours. */
  function trace(node) {
    const near = new Set([node]);
    edges.forEach(({ cause, effect }, at) => {
      const touches = arrows[at].classList.toggle("near", cause === node || effect === node);
      if (touches) near.add(cause).add(effect);
    });
    boxes.forEach((made, other) => made.classList.toggle("near", near.has(other)));
    drawing.classList.toggle("tracing", node !== null);
  }
}
