// A causal graph from left to right: around one node, or the whole of it.

const MOST_NEAR = 12; // edges drawn into the chosen node, and out of it
const MOST_FAR = 5; // and into each of its causes
const NEAR_BOX = { height: 42, gap: 6, narrowest: 80, boldest: 3 };
const WHOLE_BOX = { height: 28, gap: 7, narrowest: 84, boldest: 1 };

/** The places and edges around `centre`: up to two `steps` upstream, and one downstream. */
function neighbourhood(centre, edges, steps) {
  const seen = new Set([centre]);
  const drawn = new Set();
  let omitted = 0;
  function step(from, near, far, most) {
    const found = from.flatMap((node) => {
      const all = edges.filter((edge) => edge[near] === node && !drawn.has(edge));
      omitted += Math.max(0, all.length - most);
      return all.slice(0, most);
    });
    found.forEach((edge) => drawn.add(edge));
    return found.map((edge) => edge[far]).filter((node) => !seen.has(node) && seen.add(node));
  }
  const causes = step([centre], "effect", "cause", MOST_NEAR);
  const effects = step([centre], "cause", "effect", MOST_NEAR);
  const far = steps > 1 ? step(causes, "effect", "cause", causes.length > 6 ? 1 : MOST_FAR) : [];
  const layers = [far, causes, [centre], effects].filter((nodes) => nodes.length);
  const rows = Math.max(...layers.map((nodes) => nodes.length));
  const places = layers.flatMap((nodes, layer) =>
    nodes.map((node, at) => ({ node, layer, across: ((at + 0.5) * rows) / nodes.length - 0.5 })),
  );
  return { places, edges: [...drawn], omitted };
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/** Where a line crosses each layer between two centres: beside its boxes, and never behind one. */
function crossings(from, to, centres, { height, gap }) {
  const clear = (height + gap) / 2;
  const between = centres.filter(({ x }) => (x - from.x) * (to.x - x) > 0);
  const layers = [...Map.groupBy(between, ({ x }) => x)].map(([x, boxes]) => {
    const y = from.y + ((to.y - from.y) * (x - from.x)) / (to.x - from.x);
    const hit = boxes.find((box) => Math.abs(box.y - y) < clear);
    return { x, y: hit ? hit.y + (y > hit.y ? clear : -clear) : y };
  });
  return layers.sort((a, b) => (a.x - b.x) * (to.x - from.x));
}

/** An arrow between two of the `centres` ({x, y}, by node) of boxes of this `size`. */
function arrow({ cause, effect, strength, style, about }, centres, size) {
  const [from, to] = [centres.get(cause), centres.get(effect)];
  const via = crossings(from, to, [...centres.values()], size);
  const width = 1 + size.boldest * clamp(strength, 0, 1) ** 0.7;
  const leaves = to.x >= from.x ? 1 : -1;
  const arrives = to.x > from.x ? 1 : -1;
  const aside = (other, own) =>
    own.y + (size.height / 3) * Math.tanh((other.y - own.y) / 90) + 3 * (1 - arrives);
  const [a, b] = [aside(via[0] ?? to, from), aside(via.at(-1) ?? from, to)];
  const half = (leaves * size.width) / 2;
  const tip = to.x - (arrives * size.width) / 2;
  const end = style === "undirected" ? tip : tip - arrives * 7;
  const stops = [{ x: from.x, y: a }, ...via];
  const curves = stops.map(({ x, y }, at) => {
    const [x1, y1] = via[at] ? [via[at].x - half, via[at].y] : [end, b];
    const bend = Math.min(70, Math.abs(x1 - x - half) / 2 + (leaves === arrives ? 0 : 24));
    const controls = `${x + half + leaves * bend},${y} ${x1 - arrives * bend},${y1}`;
    return `${at ? "L" : "M"}${x + half},${y} C${controls} ${x1},${y1}`;
  });
  const wing = 3 + width / 2;
  return shape(
    "g",
    { class: `edge ${style}` },
    shape("title", {}, `${cause} ${end === tip ? "–" : "→"} ${effect}: ${about}`),
    shape("path", { class: "line", d: curves.join(" "), "stroke-width": width }),
    shape("path", { class: "tip", d: `M${end},${b - wing} L${tip},${b} L${end},${b + wing}` }),
  );
}

/** A drawing for `room` pixels, or wider if it must be. `make` gives a node's element. */
function drawing({ places, edges }, room, { height, gap, narrowest, boldest }, make) {
  const layers = 1 + Math.max(...places.map(({ layer }) => layer));
  const width = clamp((room - 56 * (layers - 1)) / layers, narrowest, 170);
  const pitch = clamp((room - width) / Math.max(1, layers - 1), width + 30, 320);
  const centres = new Map(
    places.map(({ node, layer, across }) => [
      node,
      { x: layer * pitch + width / 2, y: (across + 0.5) * (height + gap) + gap / 2 },
    ]),
  );
  const arrows = edges.map((edge) => arrow(edge, centres, { width, height, gap, boldest }));
  const boxes = new Map();
  for (const [node, { x, y }] of centres) {
    const box = Object.assign(make(node), { className: "node", title: node });
    box.style = `left: ${x - width / 2}px; top: ${y - height / 2}px; width: ${width}px; height: ${height}px`;
    box.onpointerenter = ({ pointerType }) => pointerType !== "touch" && trace(node);
    box.onfocus = () => box.matches(":focus-visible") && trace(node);
    box.onpointerleave = box.onblur = () => trace(null);
    boxes.set(node, box);
  }
  const made = div("drawing", shape("svg", { "aria-hidden": true }, ...arrows), ...boxes.values());
  const bottom = Math.max(...[...centres.values()].map(({ y }) => y)) + height / 2 + gap;
  made.style = `width: ${(layers - 1) * pitch + width}px; height: ${bottom}px; --lines: ${Math.floor(height / 13)}`;

  /** Fade all but a node's own edges and neighbours. */
  function trace(node) {
    const near = new Set([node]);
    edges.forEach(({ cause, effect }, at) => {
      const touches = arrows[at].classList.toggle("near", cause === node || effect === node);
      if (touches) near.add(cause).add(effect);
    });
    boxes.forEach((box, other) => box.classList.toggle("near", near.has(other)));
    made.classList.toggle("tracing", node !== null);
  }
  return made;
}

/**
 * `edges` have a `cause`, an `effect`, a `strength` from 0 to 1, a `style` and words `about` them.
 * `places` lay out the whole graph, if it is small enough. `keys` are [style, meaning]. Nodes that
 * are `choosable` call `pick`.
 */
class Graph {
  area = div("scroll wide");
  note = hint();

  constructor(box, { edges, places, keys, choosable, pick }) {
    Object.assign(this, { edges, places, choosable, pick });
    const scopes = ["Around the chosen node", "The whole graph"];
    this.scope = chooser("Part of the graph", scopes, () => this.show(this.centre));
    const used = new Set(["thick", ...edges.map(({ style }) => style)]);
    const legend = keys
      .filter(([style]) => used.has(style))
      .map(([className, meaning]) => element("span", {}, element("i", { className }), meaning));
    const top = div(
      "top",
      element("p", { className: "legend" }, ...legend),
      places ? this.scope : "",
    );
    box.append(top, this.area, this.note);
    onWidth(this.area, () => this.show(this.centre));
  }

  show(centre) {
    this.centre = centre;
    const { area, places } = this;
    const room = area.clientWidth - 32; // edges within a layer bulge at the side
    const entire = this.scope.selectedIndex > 0;
    const placed = new Set(places?.map(({ node }) => node));
    const graph = entire
      ? {
          places,
          edges: this.edges.filter(
            ({ cause, effect, indirect }) => !indirect && placed.has(cause) && placed.has(effect),
          ),
        }
      : neighbourhood(centre, this.edges, room > 600 ? 2 : 1);
    const make = (node) =>
      this.choosable(node)
        ? element(
            "button",
            { ariaCurrent: node === centre, onclick: () => this.pick(node) },
            named(node),
          )
        : element("span", {}, named(node));
    const focused = area.contains(document.activeElement);
    area.replaceChildren(drawing(graph, room, entire ? WHOLE_BOX : NEAR_BOX, make));
    const current = area.querySelector("[aria-current=true]");
    if (focused) current?.focus({ preventScroll: true });
    if (current) area.scrollLeft = current.offsetLeft - room / 2 + current.offsetWidth / 2;
    this.note.textContent = sentences(
      graph.omitted && `Weaker edges that are not drawn: ${whole(graph.omitted)}.`,
      !places && this.edges.length && "The whole graph is too large to draw.",
    );
  }
}
