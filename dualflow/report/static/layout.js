// Where a graph's nodes go: in layers along the flow, each near the nodes that it is tied to.

/** The nodes with causes before effects, as far as cycles allow: depth first, reversed. */
function flowOrder(nodes, edges) {
  const effects = Map.groupBy(edges, ({ cause }) => cause),
    caused = new Set(edges.map((e) => e.effect));
  const seen = new Set(),
    order = [];
  function visit(node) {
    if (seen.has(node)) return;
    seen.add(node);
    effects.get(node)?.forEach(({ effect }) => visit(effect));
    order.push(node);
  }
  nodes.toSorted((a, b) => caused.has(a) - caused.has(b)).forEach(visit);
  return order.reverse();
}

/** Layers in which every edge leads to a later one, except those that close a cycle. */
function flowLayers(nodes, edges) {
  const order = flowOrder(nodes, edges),
    place = new Map(order.map((node, at) => [node, at]));
  const forward = edges.filter(({ cause, effect }) => place.get(cause) < place.get(effect));
  const into = Map.groupBy(forward, (e) => e.effect),
    out = Map.groupBy(forward, (e) => e.cause);
  const depth = new Map();
  for (const node of order) {
    depth.set(node, Math.max(0, ...(into.get(node) ?? []).map((e) => depth.get(e.cause) + 1)));
  }
  for (const node of order.toReversed()) {
    // then as late as possible, which keeps edges short
    if (out.has(node))
      depth.set(node, Math.min(...out.get(node).map((e) => depth.get(e.effect) - 1)));
  }
  const layers = [];
  for (const node of nodes) (layers[depth.get(node)] ??= []).push(node);
  return layers.filter(Boolean);
}

/** Positions as near as can be to `wanted`, in the same order, a slot apart and within `slots`. */
function spread(wanted, slots) {
  const blocks = [];
  wanted.forEach((position, at) => {
    const block = { shift: position - at, size: 1 };
    while (blocks.at(-1)?.shift > block.shift) {
      const { shift, size } = blocks.pop();
      block.shift = (shift * size + block.shift * block.size) / (block.size += size);
    }
    blocks.push(block);
  });
  const shifts = blocks.flatMap(({ shift, size }) => Array(size).fill(shift));
  return shifts.map((shift, at) => at + Math.max(0, Math.min(slots - wanted.length, shift)));
}

/** A map from each node to its `layer` and its position `across` it, from 0 to `slots` − 1. */
function arrange(layers, edges, slots) {
  const places = new Map(),
    ties = new Map(layers.flat().map((node) => [node, []]));
  for (const { cause, effect } of edges)
    (ties.get(cause).push(effect), ties.get(effect).push(cause));
  layers.forEach((nodes, layer) =>
    nodes.forEach((node, at) =>
      places.set(node, { layer, across: at + (slots - nodes.length) / 2 }),
    ),
  );
  const pull = (node) => {
    const others = ties.get(node).length ? ties.get(node) : [node];
    return others.reduce((sum, other) => sum + places.get(other).across, 0) / others.length;
  };
  for (let sweep = 0; sweep < 20; sweep++) {
    for (const nodes of sweep % 2 ? layers : layers.toReversed()) {
      const wanted = nodes.map((node) => [node, pull(node)]).sort((a, b) => a[1] - b[1]);
      spread(
        wanted.map(([, position]) => position),
        slots,
      ).forEach((across, at) => (places.get(wanted[at][0]).across = across));
    }
  }
  return places;
}

/** The layers, with any that is wider than `slots` split into several. */
function wrapped(layers, slots) {
  return layers.flatMap((nodes) => {
    const count = Math.ceil(nodes.length / slots),
      size = Math.ceil(nodes.length / count);
    return Array.from({ length: count }, (_, at) => nodes.slice(at * size, (at + 1) * size));
  });
}
