// Building the page. Text only ever becomes text nodes and attribute values, never markup.

export const $ = (selector) => document.querySelector(selector);

const present = (child) => child !== null && child !== undefined && child !== false;

export function h(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (present(value)) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(present));
  return element;
}

/** Give `parent` these children, changing its own in place so that focus, hover and a click under way survive. */
export function update(parent, ...children) {
  const wanted = children.flat(Infinity).filter(present);
  const existing = [...parent.childNodes];
  wanted.forEach((child, place) => {
    const node = child instanceof Node ? child : document.createTextNode(child);
    const old = existing[place];
    if (!old) parent.append(node);
    else if (old.isEqualNode(node)) return;
    else if (old.nodeName !== node.nodeName || node.nodeType === Node.TEXT_NODE) old.replaceWith(node);
    else {
      for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
      for (const { name, value } of node.attributes) old.setAttribute(name, value);
      update(old, [...node.childNodes]);
    }
  });
  for (const extra of existing.slice(wanted.length)) extra.remove();
}

/** Call `handle` with the `data-NAME` of whatever is clicked inside `parent`. */
export function onClick(parent, name, handle) {
  parent.addEventListener("click", (event) => {
    const target = event.target.closest(`[data-${name}]`);
    if (target) handle(target.dataset[name]);
  });
}
