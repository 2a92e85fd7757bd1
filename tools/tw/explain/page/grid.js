// A zoomable drawing of `count` cells in rows of `columns`.

const kEmpty = "#8884";
const kLargestCanvas = 8000;

/** The coordinates of an element, from its row-major number. */
function pointOf(index, shape) {
  const point = [];
  for (const extent of [...shape].reverse()) {
    point.unshift(index % extent);
    index = Math.floor(index / extent);
  }
  return `[${point.join(", ")}]`;
}

/** A tile is drawn in its own rows, but a single long row is wrapped. */
function columnsFor(shape, wrap = 32) {
  return product(shape) === (shape.at(-1) ?? 1) ? Math.min(product(shape), wrap) : shape.at(-1);
}

const legend = (entries) =>
  entries.map(([color, text]) => h("span", {}, h("span", { class: "swatch", style: `background: ${color}` }), text));

/** `paint(put)` calls `put(index, color, label)` for the cells that are not empty. `describe(index)` gives the text
    for the cell under the pointer. `height` is what the drawing tries to fit in at first. */
function drawGrid({ count, columns, paint, describe, height = Infinity, controls = [] }) {
  const rows = Math.max(1, Math.ceil(count / columns));
  const largest = Math.min(32, kLargestCanvas / Math.max(rows, columns), Math.sqrt(3e7 / (rows * columns)));
  const tidy = (size) => (size >= 1 ? Math.floor(size) : size);
  const width = Math.max(300, (innerWidth > 900 ? innerWidth * 0.6 : innerWidth) - 50);
  const fitting = tidy(Math.min(largest, 26, width / columns, height / rows));
  let size = fitting;

  const readout = h("div", { class: "readout faint" }, "Point at a cell, or zoom in.");
  const canvas = h("canvas", { "data-columns": columns, mousemove: (event) => {
    const box = canvas.getBoundingClientRect();
    const column = Math.floor((event.clientX - box.left) / size), row = Math.floor((event.clientY - box.top) / size);
    const index = row * columns + column;
    if (column >= 0 && column < columns && row >= 0 && index < count) readout.textContent = describe(index);
  } });

  function draw() {
    const sharpness = size * Math.max(rows, columns) <= 2000 ? devicePixelRatio : 1;
    const [across, down] = [Math.ceil(columns * size), Math.ceil(rows * size)];
    Object.assign(canvas, { width: across * sharpness, height: down * sharpness });
    Object.assign(canvas.style, { width: `${across}px`, height: `${down}px` });
    const pen = canvas.getContext("2d");
    pen.scale(sharpness, sharpness);
    Object.assign(pen, { font: `${Math.min(12, size * 0.48)}px sans-serif`, textAlign: "center", textBaseline: "middle" });
    const side = size >= 5 ? size - 1 : Math.max(size, 1);
    function put(index, color, label) {
      const x = Math.floor((index % columns) * size), y = Math.floor(Math.floor(index / columns) * size);
      pen.fillStyle = color;
      pen.fillRect(x, y, side, side);
      if (label === undefined || size < 16) return;
      pen.fillStyle = "#111";
      pen.fillText(label, x + side / 2, y + side / 2 + 1, side - 1);
    }
    if (size >= 5) {
      for (let index = 0; index < count; ++index) put(index, kEmpty);
    } else {
      pen.fillStyle = kEmpty;
      pen.fillRect(0, 0, across, down);
    }
    paint(put);
  }
  const zoom = (text, title, factor) => h("button", { title, click: () => {
    size = tidy(Math.max(fitting / 4, Math.min(largest, size * factor)));
    draw();
  } }, text);

  draw();
  return h("div", {},
    h("div", { class: "controls" }, h("span", {}, zoom("−", "Zoom out", 0.5), " ", zoom("+", "Zoom in", 2)), controls),
    readout, h("div", { class: "drawing" }, canvas));
}

