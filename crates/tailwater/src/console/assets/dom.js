// Elements are built from text nodes and attributes, never from markup, so names and messages stay text.

const SHAPES = new Set(["svg", "path", "rect"]);

/** An element from "tag.class.class", attributes and children. False, null and undefined are left out. */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SHAPES.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null && value !== false) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

/** Makes an element's content equal to these, and leaves what has not changed, with its focus and selection. */
export function show(id, ...children) {
  patch(document.getElementById(id), h("div", {}, children));
}

function present(children) {
  return children.flat(2).filter((child) => child != null && child !== false);
}

function patch(shown, wanted) {
  const [olds, news] = [[...shown.childNodes], [...wanted.childNodes]];
  olds.slice(news.length).forEach((old) => old.remove());
  news.forEach((next, index) => {
    const old = olds[index];
    if (!old) return shown.append(next);
    if (old.isEqualNode(next)) return;
    if (old.nodeName !== next.nodeName || !(next instanceof Element)) return old.replaceWith(next);
    old.getAttributeNames().forEach((name) => next.hasAttribute(name) || old.removeAttribute(name));
    next.getAttributeNames().forEach((name) => old.setAttribute(name, next.getAttribute(name)));
    patch(old, next);
  });
}

const TONES = {
  good: ["streaming", "up", "running"],
  busy: ["loading", "draining", "quiescing"],
  warn: ["retrying", "electing", "behind"],
  bad: ["error", "down"],
};

export function tone(state) {
  return Object.keys(TONES).find((name) => TONES[name].includes(state)) ?? "idle";
}

export function badge(state) {
  return h(`span.badge.${tone(state)}`, {}, state);
}
