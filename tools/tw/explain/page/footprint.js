// What one program reads, writes and masks. An access has runs [argument's word, element, count, byte offset, step].

const kKinds = {
  load: { color: "#4c8df6", verb: "read" },
  store: { color: "#f08c2e", verb: "written" },
  atomic: { color: "#b061e0", verb: "updated atomically" },
};
const kBoth = "#35a86b", kDimmed = "#8888";

const keptBy = (access) => access.runs.reduce((sum, run) => sum + run[2], 0);

function argumentName(replay, word) {
  const argument = replay.arguments.find((each) => each.word === word);
  return argument ? `argument ${argument.parameter}` : "a loaded address";
}

/** The access's own tile, with the elements that its mask keeps. */
function maskDrawing(replay, access) {
  const { color, verb } = kKinds[access.kind];
  return drawGrid({
    count: product(access.shape),
    columns: columnsFor(access.shape, product(access.shape) > 256 ? 128 : 32),
    height: 260,
    paint: (put) => access.runs.forEach(([, element, count]) => {
      for (let i = 0; i < count; ++i) put(element + i, color);
    }),
    describe(index) {
      const run = access.runs.find(([, element, count]) => index >= element && index < element + count);
      return `element ${pointOf(index, access.shape)}: ` +
        (run ? `${verb} at byte ${run[3] + (index - run[1]) * run[4]} of ${argumentName(replay, run[0])}` : "masked");
    },
    controls: legend([[color, verb], [kEmpty, "masked"]]),
  });
}

/** For each element of the argument that is touched, the kinds of access, and whether `chosen` is among them. */
function touchesOf(argument, accesses, chosen) {
  const touches = new Map();
  for (const access of accesses)
    for (const [word, , count, offset, step] of access.runs) {
      if (word !== argument.word) continue;
      for (let i = 0; i < count; ++i) {
        const start = offset + i * step;
        for (let cell = Math.floor(start / argument.elementBytes); cell * argument.elementBytes < start + access.bytes; ++cell) {
          if (!touches.has(cell)) touches.set(cell, {});
          touches.get(cell)[access.kind] = true;
          if (access === chosen) touches.get(cell).chosen = true;
        }
      }
    }
  return touches;
}

/** The elements from `first` up to `end`: all of a view or a buffer, and at least those that are touched. */
function extentOf({ sizes, strides, bytes, elementBytes }, touches) {
  let first = 0, end = Math.max(1, Math.ceil(bytes / elementBytes));
  sizes.forEach((size, dim) => (strides[dim] < 0 ? (first += (size - 1) * strides[dim]) : (end += (size - 1) * strides[dim])));
  for (const cell of touches.keys()) [first, end] = [Math.min(first, cell), Math.max(end, cell + 1)];
  return [first, end];
}

/** A view's second smallest stride. For a pointer, the distance between the rows of a tile, if one has rows. */
function rowLengthOf(argument, accesses, count) {
  const strides = argument.strides.filter((_, dim) => argument.sizes[dim] > 1).map(Math.abs).filter(Boolean);
  if (strides.length > 1) return strides.sort((a, b) => a - b)[1];
  for (const { runs, shape } of accesses) {
    const [top, next] = runs;
    if (next && top[0] === argument.word && next[1] - top[1] === shape.at(-1) && next[3] > top[3])
      return Math.ceil((next[3] - top[3]) / argument.elementBytes);
  }
  return Math.min(count, 2 ** Math.max(6, Math.ceil(Math.log2(count) / 2) + 1));
}

function argumentDrawing(argument, accesses, chosen) {
  const touches = touchesOf(argument, accesses, chosen);
  const title = h("h2", {}, `Argument ${argument.parameter}: ` +
    (argument.sizes.length ? `a view of ${shapeText(argument.sizes)}` : "a pointer to") + ` ${argument.type}`);
  if (!touches.size) return [title, faint("This program does not touch it.")];
  const kindsOf = (touch) => Object.keys(kKinds).filter((kind) => touch[kind]);
  const colorOfTouch = (touch) =>
    (chosen ? (touch.chosen ? kKinds[chosen.kind].color : kDimmed) : kindsOf(touch).length > 1 ? kBoth : kKinds[kindsOf(touch)[0]].color);
  const totals = Object.entries(kKinds).map(([kind, { color, verb }]) =>
    [color, verb, [...touches.values()].filter((touch) => touch[kind]).length]);
  const [first, end] = extentOf(argument, touches);
  const holder = h("div", {});
  const show = (columns) => holder.replaceChildren(drawGrid({
    count: end - first,
    columns,
    height: 260,
    paint(put) {
      for (const onTop of [undefined, true])
        touches.forEach((touch, cell) => touch.chosen === onTop && put(cell - first, colorOfTouch(touch)));
    },
    describe: (index) => `element ${index + first} (row ${Math.floor(index / columns)}, column ${index % columns}): ` +
      (kindsOf(touches.get(index + first) ?? {}).map((kind) => kKinds[kind].verb).join(", ") || "not touched"),
    controls: [
      h("label", {}, "Row length ", h("input", { type: "number", min: 1, value: columns,
        change: (event) => show(Math.min(end - first, Math.max(1, Math.floor(event.target.value)))) })),
      ...legend(totals.filter(([, , count]) => count).map(([color, verb, count]) => [color, `${number(count)} ${verb}`])),
      ...legend(totals.filter(([, , count]) => count).length > 1 ? [[kBoth, "more than one of these"]] : []),
    ],
  }));
  show(rowLengthOf(argument, accesses, end - first));
  return [title, holder];
}

function programView(replay, { accesses, omitted, fault: error }) {
  const drawings = h("div", { class: "gallery" });
  function show(chosen) {
    drawings.replaceChildren(
      ...(chosen ? [h("div", {}, h("h2", {}, `The tile of this ${chosen.kind}`), maskDrawing(replay, chosen))] : []),
      ...replay.arguments.map((argument) => h("div", {}, argumentDrawing(argument, accesses, chosen))));
  }
  const row = (title, access, cells, place) => {
    const radio = h("input", { type: "radio", name: "access", checked: access ? undefined : "" });
    return h("tr", { "data-place": placeKey(place), click: () => ((radio.checked = true), show(access)) },
      h("td", {}, radio, " ", title), cells.map((cell) => h("td", {}, cell)));
  };
  const masked = (access) => product(access.shape) - keptBy(access);
  const total = (countOf) => number(accesses.reduce((sum, access) => sum + countOf(access), 0));
  show(undefined);
  return h("div", {}, error && fault(error),
    h("div", { class: "scroll" }, table(["line", "access", "tile", "moved", "masked"], [
      row("all", undefined, ["", "", total(keptBy), total(masked)]),
      ...accesses.map((access) => row(placeText(access.place), access,
        [`${access.kind} ${access.runs.length ? argumentName(replay, access.runs[0][0]) : ""}`, shapeText(access.shape),
          number(keptBy(access)), number(masked(access))], access.place))])),
    omitted > 0 && fault(`${number(omitted)} later accesses are left out, here and in the drawings.`), drawings);
}

function footprintView(replay) {
  const view = h("div", { class: "prose" });
  if (!replay.footprints.length) return h("div", { class: "prose" }, faint("No --program is in this kernel's grid."));
  const names = replay.footprints.map(({ program }) => `(${program.join(", ")})`);
  const show = (index) => view.replaceChildren(
    h("div", { class: "controls" }, picker("Program", names, index, show),
      h("span", { class: "faint" }, "Choose an access to see its mask. --program records other programs.")),
    programView(replay, replay.footprints[index]));
  show(0);
  return view;
}

