// Users' text reaches the page only as text nodes, through here. Nothing writes HTML.

export const $ = (id) => document.getElementById(id);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null && value !== false) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...children.filter((child) => child != null && child !== false));
  return node;
}

export function element(tag, attributes, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

export function shape(tag, attributes, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function chips(items) {
  return element("span", { class: "items" }, ...items.map((item) => element("bdi", {}, item)));
}

// Makes `parent` look as if it had these children, but keeps the nodes that it already has, and so
// the selection, the focus and what is unfolded. A `data-id` follows a node that changes its place.
export function show(parent, ...children) {
  patchChildren(parent, element("div", {}, ...children));
}

// Shows a text, and hides the node while there is none.
export function tell(node, text) {
  show(node, text || null);
  node.hidden = !text;
}

function patchChildren(parent, model) {
  const old = new Map(named(parent));
  const wanted = named(model).map(([name, node]) => {
    const kept = old.get(name);
    old.delete(name);
    return kept ? patch(kept, node) : node;
  });
  for (const gone of old.values()) gone.remove();
  arrange(parent, wanted);
}

function named(parent) {
  const seen = new Map();
  return [...parent.childNodes].map((node) => {
    const name = `${node.nodeName} ${node.dataset?.id ?? ""}`;
    seen.set(name, (seen.get(name) ?? 0) + 1);
    return [`${seen.get(name)} ${name}`, node];
  });
}

function patch(node, model) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== model.data) node.data = model.data;
    return node;
  }
  for (const name of new Set([...node.getAttributeNames(), ...model.getAttributeNames()])) {
    const value = model.getAttribute(name);
    if (name === "open" || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  patchChildren(node, model);
  return node;
}

// Moving a node ends a selection or the focus within it, so the others move around that one.
function arrange(parent, nodes) {
  const inUse = [getSelection().anchorNode, document.activeElement];
  const fixed = inUse.map((used) => nodes.findIndex((node) => node.contains(used))).find((at) => at >= 0);
  let next = parent.firstChild;
  nodes.forEach((node, at) => {
    if (at === fixed || node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  });
}
