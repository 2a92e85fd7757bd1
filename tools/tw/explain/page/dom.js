// Building the page. Every string becomes a text node or an attribute's value, and none is ever parsed as HTML.

function h(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined) element.setAttribute(name, value);
  }
  for (const child of children.flat()) if (child || child === 0) element.append(child);
  return element;
}

const paragraph = (...children) => h("p", {}, ...children);
const faint = (...children) => h("p", { class: "faint" }, ...children);
const fault = (text) => h("pre", { class: "bad" }, text);
const number = (value) => value.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const product = (values) => values.reduce((a, b) => a * b, 1);
const shapeText = (shape) => (shape.length ? shape.join(" × ") : "scalar");

/** A labelled drop-down, which calls `choose` with the number of the option. */
function picker(name, options, chosen, choose) {
  const select = h("select", { name, change: () => choose(select.selectedIndex) },
    options.map((text) => h("option", {}, text)));
  select.selectedIndex = chosen;
  return h("label", {}, `${name} `, select);
}

function table(headings, rows) {
  return h("table", {}, h("tr", {}, headings.map((text) => h("th", {}, text))), rows);
}

/** A row of tabs over a pane. `views` is a list of [title, function that makes the content]. */
function tabs(id, views, shown = () => {}) {
  const pane = h("div", { class: "pane" });
  const buttons = views.map(([title], index) => h("button", { role: "tab", click: () => show(index) }, title));
  let current = -1;
  function show(index, argument) {
    if (index === current && argument === undefined) return;
    current = index;
    buttons.forEach((button, each) => button.setAttribute("aria-selected", each === index));
    pane.replaceChildren(views[index][1](argument));
    pane.scrollTo(0, 0);
    shown(pane);
  }
  return { element: h("section", { id }, h("nav", { role: "tablist" }, buttons), pane), pane, show, current: () => current };
}

// A place is [file, line]. Any element with its key in `data-place` is linked to that line of the source.
const placeKey = (place) => (place && place[1] > 0 ? `${place[0]}:${place[1]}` : undefined);
const placeOfKey = (key) => [key.slice(0, key.lastIndexOf(":")), Number(key.slice(key.lastIndexOf(":") + 1))];
const baseName = (file) => file.slice(file.lastIndexOf("/") + 1);
const placeText = (place) => (placeKey(place) ? `${baseName(place[0])}:${place[1]}` : "no line");

