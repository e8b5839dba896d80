// Draws the primitives of scene_graph.py as SVG. The map's y axis points up, and SVG's points down.

import { createHtml, createSvg, getElement, renderIfChanged, setChildren } from "./dom.js";
import { Viewport, getPointerPosition } from "./viewport.js";

const FONT_SIZE = 16; // It must equal the font size of `#map text` in page.css.
// The clickable widths of a node and of an edge, in symbol units.
const NODE_TARGET_WIDTH = 0.56;
const EDGE_TARGET_WIDTH = 0.3;

const formatPath = (lines) => lines.map((line) => `M${line.map(([x, y]) => `${x},${-y}`).join("L")}`).join("");
const formatTransform = ([x, y, yaw]) => `translate(${x} ${-y}) rotate(${(-yaw * 180) / Math.PI})`;

export class MapView {
  #element = getElement("map");
  #viewport = new Viewport(this.#element);
  #map = null;
  #layers;
  #legend;
  #handlePointClick;

  constructor() {
    this.#element.addEventListener("click", (event) => {
      const { x, y } = getPointerPosition(this.#element, event);
      this.#handlePointClick?.(x, -y);
    });
  }

  /** Draws the static layers of `setup.map`, or hides the map if that is null. */
  applySetup({ map }) {
    this.#map = map;
    getElement("floor").hidden = !map;
    if (!map) return;
    this.#legend = {};
    this.#layers = {
      lines: createSvg("g", { id: "lines" }),
      props: createSvg("g", { id: "things" }),
      robots: createSvg("g", { id: "movers" }),
      targets: createSvg("g"),
    };
    setChildren(
      this.#element,
      createSvg("defs", {}, Object.entries(map.symbols).map(([name, polygons]) => createSymbol(name, polygons))),
      map.walls && createWallImage(map.walls),
      this.#createElements(map.graphLayer),
      this.#layers.lines,
      this.#layers.props,
      this.#createElements(map.labelLayer),
      this.#layers.robots,
      this.#layers.targets,
    );
    this.#viewport.fitBounds(map.bounds);
  }

  /**
   * Makes the map clickable.
   *
   * @param targets Nodes and edges, each with its `points`, a tooltip `title` and `handleClick`.
   * @param handlePointClick If given, it receives the map coordinates of a click anywhere else.
   */
  setClickHandlers(targets, handlePointClick) {
    if (!this.#map) return;
    // Nodes come last, so that they lie above the edges that end at them.
    const sortedTargets = [...targets].sort((left, right) => right.points.length - left.points.length);
    setChildren(this.#layers.targets, sortedTargets.map((target) => createTarget(target, this.#map.unitLength)));
    this.#handlePointClick = handlePointClick;
    this.#element.classList.toggle("point-picker", Boolean(handlePointClick));
  }

  renderFrame(frame) {
    if (!this.#map) return;
    renderIfChanged(this.#layers.props, frame.propLayer, (primitives) => this.#createElements(primitives));
    this.renderRobots(frame.robotLayer);
    Object.assign(this.#legend, frame.legend); // Entries are never removed, so that the map keeps its size.
    renderIfChanged(getElement("legend"), this.#legend, (legend) =>
      Object.entries(legend).map(([name, label]) => createHtml("li", {}, this.#createLegendSample(name, frame.robots[0].colour), label)),
    );
  }

  renderRobots(primitives) {
    if (!this.#map) return;
    setChildren(this.#layers.lines, this.#createElements(primitives.filter(({ type }) => type === "polylines")));
    setChildren(this.#layers.robots, this.#createElements(primitives.filter(({ type }) => type !== "polylines")));
  }

  #createLegendSample(name, colour) {
    const primitive = Object.hasOwn(this.#map.lineStyles, name)
      ? { type: "polylines", style: name, lines: [[[-0.25, 0], [0.25, 0]]], colour }
      : { type: "marker", symbol: name, pose: [0, 0, 0], size: 1, colour, opacity: 1 };
    return createSvg("svg", { viewBox: "-0.25 -0.25 0.5 0.5", "aria-hidden": true }, this.#createElement(primitive, 1));
  }

  #createElements(primitives) {
    return primitives.map((primitive) => this.#createElement(primitive, this.#map.unitLength));
  }

  #createElement(primitive, unitLength) {
    if (primitive.type === "marker") return createMarker(primitive);
    if (primitive.type === "label") return createLabel(primitive);
    return createPolylines(primitive, this.#map.lineStyles[primitive.style], unitLength);
  }
}

function createMarker({ symbol, pose, size, colour, opacity }) {
  const transform = `${formatTransform(pose)} scale(${size})`;
  return createSvg("use", { href: `#symbol-${symbol}`, transform, fill: colour || undefined, opacity });
}

function createLabel({ text, point, size, colour }) {
  // Browsers lay out text badly at a font size below one unit, so larger text is scaled down.
  const transform = `${formatTransform([...point, 0])} scale(${size / FONT_SIZE})`;
  return createSvg("text", { transform, fill: colour }, text);
}

function createPolylines({ style, lines, colour }, { width, dashes, opacity }, unitLength) {
  return createSvg("path", {
    class: `polylines ${style}`,
    d: formatPath(lines),
    stroke: colour,
    opacity,
    "stroke-width": width * unitLength,
    "stroke-dasharray": dashes.map((length) => length * unitLength).join(" ") || undefined,
  });
}

function createTarget({ points, title, handleClick }, unitLength) {
  const isNode = points.length === 1;
  const attributes = {
    class: "target",
    d: formatPath([isNode ? [points[0], points[0]] : points]), // Round line caps turn a node into a disc.
    "stroke-width": (isNode ? NODE_TARGET_WIDTH : EDGE_TARGET_WIDTH) * unitLength,
    click: (event) => {
      event.stopPropagation();
      handleClick();
    },
  };
  return createSvg("path", attributes, createSvg("title", {}, title));
}

function createSymbol(name, polygons) {
  const paths = polygons.map(({ points, fill, outline }) =>
    createSvg("path", { d: `${formatPath([points])}Z`, fill: fill || undefined, stroke: outline || undefined }),
  );
  return createSvg("g", { id: `symbol-${name}`, class: "symbol" }, paths);
}

function createWallImage({ png, size: [width, height], origin, isPixelated }) {
  const transform = `${formatTransform(origin)} scale(1 -1)`;
  return createSvg("image", { href: `data:image/png;base64,${png}`, width, height, transform, class: isPixelated ? "pixelated" : undefined });
}
