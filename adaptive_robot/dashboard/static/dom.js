// Builds DOM elements. Strings become only text nodes and attribute values, never markup.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

export const getElement = (id) => document.getElementById(id);

/** Returns an HTML element. An attribute whose value is a function becomes an event listener. */
export const createHtml = (tag, attributes = {}, ...children) =>
  initializeElement(document.createElement(tag), attributes, children);

/** Returns an SVG element. The arguments are those of `createHtml`. */
export const createSvg = (tag, attributes = {}, ...children) =>
  initializeElement(document.createElementNS(SVG_NAMESPACE, tag), attributes, children);

function initializeElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined) element.setAttribute(name, value);
  }
  setChildren(element, children);
  return element;
}

/** Replaces the children of `element`. Arrays are flattened, and falsy values except 0 are skipped. */
export function setChildren(element, ...children) {
  const fragment = new DocumentFragment();
  for (const child of children.flat(Infinity)) if (child || child === 0) fragment.append(child);
  element.replaceChildren(fragment);
}

const renderedJson = new WeakMap();

/**
 * Sets the children of `element` to `createChildren(data)`, unless `data` is unchanged.
 *
 * Needless rebuilding would lose a click in progress and make screen readers repeat the content.
 * The focus moves to the new child that has the same `data-key` attribute.
 */
export function renderIfChanged(element, data, createChildren) {
  const json = JSON.stringify(data);
  if (renderedJson.get(element) === json) return;
  renderedJson.set(element, json);
  const focusedKey = element.contains(document.activeElement) && document.activeElement.dataset.key;
  setChildren(element, createChildren(data));
  if (focusedKey) [...element.querySelectorAll("[data-key]")].find((child) => child.dataset.key === focusedKey)?.focus();
}

export const formatIdentifier = (identifier) => identifier.replaceAll("_", " ");
