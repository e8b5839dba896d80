// Zooms and pans the map with buttons, keys, the mouse wheel and dragging.

import { getElement } from "./dom.js";

const ZOOM_STEP = 1.5;
const MAX_ZOOM = 100;
const DRAG_THRESHOLD_PIXELS = 6;
const PAN_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const ZOOM_FACTORS = { "+": ZOOM_STEP, "=": ZOOM_STEP, "-": 1 / ZOOM_STEP };

const clampValue = (value, min, max) => Math.min(Math.max(value, min), max);

/** Returns the position of a pointer `event` in the coordinates of the SVG `element`. */
export function getPointerPosition(element, event) {
  return new DOMPoint(event.clientX, event.clientY).matrixTransform(element.getScreenCTM().inverse());
}

/** Controls the `viewBox` of an SVG element. */
export class Viewport {
  #element;
  #bounds;
  #centre; // In SVG coordinates.
  #zoom;
  #press; // The latest pointer press, which may become a drag.

  constructor(element) {
    this.#element = element;
    getElement("zoom-in").onclick = () => this.#zoomBy(ZOOM_STEP);
    getElement("zoom-out").onclick = () => this.#zoomBy(1 / ZOOM_STEP);
    getElement("zoom-fit").onclick = () => this.fitBounds(this.#bounds);
    element.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.#zoomBy(ZOOM_STEP ** (-Math.sign(event.deltaY) / 2), getPointerPosition(element, event));
    });
    element.addEventListener("keydown", (event) => this.#handleKey(event));
    element.addEventListener("pointerdown", (event) => {
      this.#press = { anchor: getPointerPosition(element, event), clientX: event.clientX, clientY: event.clientY, isDrag: false };
    });
    element.addEventListener("pointermove", (event) => this.#handlePointerMove(event));
    // The click that ends a drag must not inject an event.
    element.addEventListener("click", (event) => this.#press?.isDrag && event.stopImmediatePropagation(), true);
  }

  /** Shows all of `bounds`, which is `[left, bottom, right, top]` in map coordinates. */
  fitBounds(bounds) {
    this.#bounds = bounds;
    const [left, bottom, right, top] = bounds;
    this.#setView((left + right) / 2, -(bottom + top) / 2, 1);
  }

  #handleKey(event) {
    const direction = PAN_DIRECTIONS[event.key];
    const zoomFactor = ZOOM_FACTORS[event.key];
    if (event.ctrlKey || event.metaKey || !(direction || zoomFactor)) return;
    event.preventDefault();
    const distance = this.#element.viewBox.baseVal.width / 8;
    if (direction) this.#panBy(direction[0] * distance, direction[1] * distance);
    else this.#zoomBy(zoomFactor);
  }

  #handlePointerMove(event) {
    const press = event.buttons && this.#press;
    if (!press) return;
    press.isDrag ||= Math.hypot(event.clientX - press.clientX, event.clientY - press.clientY) > DRAG_THRESHOLD_PIXELS;
    const position = getPointerPosition(this.#element, event);
    if (press.isDrag) this.#panBy(press.anchor.x - position.x, press.anchor.y - position.y);
  }

  #panBy(offsetX, offsetY) {
    this.#setView(this.#centre.x + offsetX, this.#centre.y + offsetY, this.#zoom);
  }

  /** Multiplies the zoom by `factor`, and keeps the point `anchor` at its screen position. */
  #zoomBy(factor, anchor = this.#centre) {
    const zoom = clampValue(this.#zoom * factor, 1, MAX_ZOOM);
    const ratio = this.#zoom / zoom;
    this.#setView(anchor.x + (this.#centre.x - anchor.x) * ratio, anchor.y + (this.#centre.y - anchor.y) * ratio, zoom);
  }

  #setView(centreX, centreY, zoom) {
    const [left, bottom, right, top] = this.#bounds;
    const [width, height] = [(right - left) / zoom, (top - bottom) / zoom];
    const x = clampValue(centreX, left + width / 2, right - width / 2);
    const y = clampValue(centreY, height / 2 - top, -bottom - height / 2);
    this.#centre = { x, y };
    this.#zoom = zoom;
    this.#element.classList.toggle("zoomed", zoom > 1);
    this.#element.setAttribute("viewBox", `${x - width / 2} ${y - height / 2} ${width} ${height}`);
  }
}
