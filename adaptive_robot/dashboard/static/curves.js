// Plots the progress curves against the step, with a cursor at the displayed frame.

import { createHtml, createSvg, formatIdentifier, getElement, renderIfChanged, setChildren } from "./dom.js";

const MARGIN = { left: 40, right: 16, top: 8, bottom: 20 }; // In pixels.
const MAX_TICK_INTERVALS = 6;

let redrawPlot = () => {};
new ResizeObserver(() => redrawPlot()).observe(getElement("curves"));

/** Renders the curves of `frame`, and a legend with their values at its step. */
export function renderCurves(setup, frame) {
  const { steps, fractions } = frame.curves;
  const curves = Object.entries(fractions).map(([name, values], index) => {
    const { colour, dashes } = setup.curveStyles[index % setup.curveStyles.length];
    return { name, values, attributes: { class: "curve", stroke: colour, "stroke-dasharray": dashes.join(" ") || undefined } };
  });
  redrawPlot = () => drawPlot(steps, curves, frame.step);
  redrawPlot();
  const sampleIndex = steps.findLastIndex((step) => step <= frame.step);
  const legend = curves.map(({ name, values, attributes }) => ({ name, attributes, percent: Math.round(100 * values[sampleIndex]) }));
  renderIfChanged(getElement("curve-names"), legend, () => legend.map(createLegendEntry));
}

function createLegendEntry({ name, attributes, percent }) {
  const sample = createSvg("svg", { viewBox: "0 0 24 8" }, createSvg("path", { d: "M0,4H24", ...attributes }));
  return createHtml("li", {}, sample, formatIdentifier(name), createHtml("b", {}, `${percent}%`));
}

function drawPlot(steps, curves, currentStep) {
  const plot = getElement("curves");
  const { width, height } = plot.getBoundingClientRect();
  const maxStep = Math.max(steps.at(-1), 10);
  const toX = (step) => MARGIN.left + ((width - MARGIN.left - MARGIN.right) * step) / maxStep;
  const toY = (fraction) => height - MARGIN.bottom - (height - MARGIN.top - MARGIN.bottom) * fraction;
  setChildren(
    plot,
    [0, 0.5, 1].map((fraction) => [
      createSvg("path", { class: "gridline", d: `M${toX(0)},${toY(fraction)}H${toX(maxStep)}` }),
      createSvg("text", { x: MARGIN.left - 6, y: toY(fraction) + 4, "text-anchor": "end" }, `${100 * fraction}%`),
    ]),
    computeTicks(maxStep).map((step) =>
      createSvg("text", { x: toX(step), y: height - 4, "text-anchor": "middle" }, step.toLocaleString("en")),
    ),
    createSvg("path", { class: "cursor", d: `M${toX(currentStep)},${toY(0)}V${toY(1)}` }),
    curves.map(({ values, attributes }) => {
      const points = steps.map((step, index) => `${toX(step)},${toY(values[index])}`);
      return createSvg("path", { d: `M${points.join("L")}`, ...attributes });
    }),
  );
}

/** Returns the steps up to `maxStep` to label, at intervals of 1, 2 or 5 times a power of ten. */
function computeTicks(maxStep) {
  const powerOfTen = 10 ** Math.floor(Math.log10(maxStep / MAX_TICK_INTERVALS));
  const intervals = [1, 2, 5, 10].map((factor) => factor * powerOfTen);
  const interval = intervals.find((candidate) => maxStep / candidate <= MAX_TICK_INTERVALS);
  return Array.from({ length: maxStep / interval + 1 }, (_, index) => index * interval);
}
