// Builds elements. A string always becomes a text node, so no data is ever read as markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) {
      node.addEventListener(name.slice(2), value);
    } else if (name === "style") {
      Object.assign(node.style, value);
    } else if (value !== undefined && value !== false) {
      node.setAttribute(name, value);
    }
  }
  node.append(...present(children));
  return node;
}

function present(children) {
  return children.flat(Infinity).filter((child) => child || child === 0);
}

// `tag` is a name with any classes, as in "p.muted".
export function html(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = document.createElement(name);
  node.classList.add(...classes.filter(Boolean));
  return fill(node, attributes, children);
}

export function svg(name, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", name), attributes, children);
}

// A part of the page that is drawn again only when its data or its width changes. The element
// with the focus keeps it if it has a data-key.
export function region() {
  const node = html("div.stack");
  let shown;
  node.show = (data, draw) => {
    node.style.display = "grid";
    const width = node.clientWidth;
    node.style.display = "";
    const state = JSON.stringify([data, width]);
    if (state === shown) return;
    shown = state;
    const key = node.contains(document.activeElement) && document.activeElement.dataset.key;
    const scrolled = node.querySelector(".scroll")?.scrollLeft;
    node.replaceChildren(...present([draw(data, width)]));
    node.querySelector(".scroll")?.scrollTo(scrolled ?? 0, 0);
    const keyed = [...node.querySelectorAll("[data-key]")];
    keyed.find((element) => element.dataset.key === key)?.focus({ preventScroll: true });
  };
  return node;
}
