// Which thread holds which element, and where in shared memory each lies.

const kLanes = 32, kBanks = 32, kBankBytes = 4;

/** Neighbouring numbers get hues that are far apart. */
const colorOf = (value, lightness = 76) => `hsl(${(210 + value * 137.5) % 360} 70% ${lightness}%)`;

/** The short names that the `tgpu` stage gives to layouts, by their full text. */
function aliasesOf(kernel) {
  return new Map([...kernel.tgpu.text.matchAll(/^([#!]\w+) = (.*)$/gm)].map(([, alias, text]) => [text, alias]));
}

/** Makes each layout in a line of `tgpu` a link to its drawing. */
function layoutLinker(kernel, open) {
  const aliases = aliasesOf(kernel);
  const numbers = new Map(kernel.layouts.map((layout, index) =>
    [(layout.offsets ? "" : layout.shape.join("x")) + aliases.get(layout.text), index]));
  return (text) => {
    const nodes = [];
    let done = 0;
    for (const match of text.matchAll(/tensor<(\d+(?:x\d+)*)x[^,]*, (#\w+)|(!\w+)\b(?!\.)/g)) {
      const alias = match[2] ?? match[3], index = numbers.get((match[1] ?? "") + alias);
      if (index === undefined) continue;
      const end = match.index + match[0].length;
      nodes.push(text.slice(done, end - alias.length), h("button", { class: "link", click: () => open(index) }, alias));
      done = end;
    }
    return [...nodes, text.slice(done)];
  };
}

/** For each element, its first holder and how many there are; and how many registers hold padding. */
function holdersOf({ shape, registers, lanes, warps }) {
  const count = product(shape);
  const threads = new Int32Array(count), slots = new Int32Array(count), copies = new Int32Array(count);
  let padding = 0;
  warps.forEach((warpPoint, warp) => lanes.forEach((lanePoint, lane) => registers.forEach((registerPoint, register) => {
    let index = 0;
    for (let dim = 0; dim < shape.length; ++dim) {
      const coordinate = warpPoint[dim] + lanePoint[dim] + registerPoint[dim];
      if (coordinate >= shape[dim]) return ++padding;
      index = index * shape[dim] + coordinate;
    }
    if (copies[index]++ === 0) [threads[index], slots[index]] = [warp * kLanes + lane, register];
  })));
  return { count, threads, slots, copies, padding };
}

function registerDrawing(layout) {
  const { count, threads, slots, copies, padding } = holdersOf(layout);
  const warpOf = (index) => Math.floor(threads[index] / kLanes), laneOf = (index) => threads[index] % kLanes;
  const modes = {
    thread: (i) => [layout.warps.length > 1 ? colorOf(warpOf(i), 62 + ((laneOf(i) * 3) % 7) * 4.5) : colorOf(laneOf(i)), threads[i]],
    warp: (i) => [colorOf(warpOf(i)), warpOf(i)],
    lane: (i) => [colorOf(laneOf(i)), laneOf(i)],
    register: (i) => [colorOf(slots[i]), slots[i]],
  };
  const holder = h("div", {});
  const show = (mode) => holder.replaceChildren(drawGrid({
    count,
    columns: columnsFor(layout.shape),
    paint: (put) => threads.forEach((_, index) => put(index, ...Object.values(modes)[mode](index))),
    describe: (index) => `element ${pointOf(index, layout.shape)}: thread ${threads[index]} (warp ${warpOf(index)}, ` +
      `lane ${laneOf(index)}), register ${slots[index]}` + (copies[index] > 1 ? `, and ${copies[index] - 1} more` : ""),
    controls: picker("Show", Object.keys(modes), mode, show),
  }));
  show(0);
  return [paragraph(`Each of ${counted(layout.warps.length * kLanes, "thread")} has ${counted(layout.registers.length, "value")}.`,
    copies[0] > 1 && ` Each element is held ${copies[0]} times, and the first holder is drawn.`,
    padding > 0 && ` ${number(padding)} of the values are padding, outside the tile.`), holder];
}

function sharedDrawing({ shape, offsets, elementBytes, slots }) {
  const bankOf = (index) => Math.floor((offsets[index] * elementBytes) / kBankBytes) % kBanks;
  return [paragraph(`Shared memory for ${counted(slots, "tile")} of ${elementBytes}-byte elements. A cell shows its bank; ` +
    "threads that touch different words of one bank must take turns."),
  drawGrid({
    count: offsets.length,
    columns: columnsFor(shape),
    paint: (put) => offsets.forEach((_, i) => put(i, colorOf(bankOf(i) >> 2, 66 + (bankOf(i) & 3) * 5), bankOf(i))),
    describe: (i) => `element ${pointOf(i, shape)}: byte ${offsets[i] * elementBytes}, bank ${bankOf(i)}`,
  })];
}

/** Starts at layout `first`, or else at the largest tile of the chosen line, or of the kernel. */
function layoutsView(kernel, chosenKey, first) {
  const { layouts } = kernel, aliases = aliasesOf(kernel);
  const view = h("div", { class: "prose" });
  if (!layouts.length) return h("div", { class: "prose" }, faint("This kernel has no tiles."));
  const names = layouts.map((layout) =>
    `${aliases.get(layout.text) ?? ""} ${shapeText(layout.shape)} in ${layout.offsets ? "shared memory" : "registers"}`);
  function show(index) {
    const layout = layouts[index];
    view.replaceChildren(h("div", { class: "controls" }, picker("Layout", names, index, show)),
      paragraph(h("code", {}, layout.text)),
      h("div", { class: "controls faint" }, "Used at",
        layout.places.filter(placeKey).map((place) => h("code", { "data-place": placeKey(place) }, placeText(place)))),
      ...(layout.offsets ? sharedDrawing(layout) : registerDrawing(layout)));
  }
  const merit = (layout) =>
    product(layout.shape) + (chosenKey && layout.places.some((place) => placeKey(place) === chosenKey) ? 1e9 : 0);
  show(first ?? layouts.reduce((best, layout, index) => (merit(layout) > merit(layouts[best]) ? index : best), 0));
  return view;
}

