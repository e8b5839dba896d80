// Renders the text panels: the header, the decisions, the rates, the timeline and the nodes' health.

import { createHtml, createSvg, formatIdentifier, getElement, renderIfChanged } from "./dom.js";

const SUCCESS_STATUSES = ["achieved", "holds", "met", "nominal", "no harm yet"];
const FAILURE_STATUSES = ["failed", "out_of_time", "stopped", "violated", "risk came true"];
const MODES_BY_SEVERITY = ["nominal", "adapting", "stopped"];
const MAX_CANDIDATES = 6;
const MAX_CANDIDATES_IN_TEAM = 2;

const formatNumber = (value, decimals = 0) =>
  value.toLocaleString("en", { minimumFractionDigits: decimals, maximumFractionDigits: decimals });
const formatRate = (value) => String(Number(value.toPrecision(3)));

/** Returns the CSS classes of a status badge. Each has an icon as well as a colour. */
function getPillClass(status) {
  if (SUCCESS_STATUSES.includes(status)) return "pill success";
  if (FAILURE_STATUSES.includes(status)) return "pill failure";
  return status === "adapting" ? "pill warning" : "pill pending";
}

export const createPill = (status) => createHtml("span", { class: getPillClass(status) }, formatIdentifier(status));

/** Renders `frame`. A click on a timeline entry calls `seekTo` with its scene index. */
export function renderPanels(setup, frame, seekTo) {
  const { robots } = frame;
  renderHeader(setup, frame);
  const reasons = mergeRobotMessages(robots, (robot) => robot.modeReason && `${robot.mode}: ${robot.modeReason}`);
  renderIfChanged(getElement("reasons"), reasons, () => reasons.map((text) => createHtml("li", {}, text)));
  const summaries = robots.map(({ name, colour, decision, remainingRisks, reactionMs }) => ({ name, colour, decision, remainingRisks, reactionMs }));
  renderIfChanged(getElement("decisions"), summaries, () => summaries.map((robot) => createDecision(robot, robots.length > 1)));
  renderIfChanged(getElement("rates"), [frame.rates, robots[0].modelRates], createRateRows);
  renderIfChanged(getElement("timeline"), frame.timeline, (entries) => entries.map((entry) => createTimelineEntry(entry, seekTo)));
}

/** Renders `health`, which maps node names to booleans. A robot whose nodes are all healthy gets one badge. */
export function renderHealth(health) {
  const createBadge = (isHealthy, text) => createHtml("li", { class: `pill ${isHealthy ? "healthy" : "failure"}` }, text);
  renderIfChanged(getElement("health"), health, () => {
    const nodesByRobot = groupByKey(Object.keys(health), (node) => node.replace(/\/?[^/]*$/, ""));
    return [...nodesByRobot].map(([robotName, nodes]) => {
      if (robotName && nodes.every((node) => health[node])) return createBadge(true, `${robotName}: ${nodes.length} nodes`);
      return nodes.map((node) => createBadge(health[node], health[node] ? node : `${node} is silent`));
    });
  });
}

function renderHeader(setup, { step, status, robots }) {
  const mode = MODES_BY_SEVERITY[Math.max(...robots.map((robot) => MODES_BY_SEVERITY.indexOf(robot.mode)))];
  getElement("step").textContent = `step ${formatNumber(step)} of ${formatNumber(setup.maxSteps)}`;
  updatePill(getElement("status"), status, formatIdentifier(status));
  updatePill(getElement("mode"), mode, `mode: ${mode}`);
  const holdMessages = mergeRobotMessages(robots, (robot) => robot.holdReason && `held: ${robot.holdReason}`);
  const notice = status === "running" ? holdMessages.join("; ") : "";
  renderIfChanged(getElement("notices"), notice, () => notice && createHtml("span", { class: "pill warning", title: notice }, notice));
}

function updatePill(element, status, text) {
  element.hidden = false;
  element.className = getPillClass(status);
  element.textContent = text;
}

/** Returns each distinct non-empty `getMessage(robot)` once, prefixed by the names of its robots. */
function mergeRobotMessages(robots, getMessage) {
  const robotsByMessage = groupByKey(robots.filter(getMessage), getMessage);
  return [...robotsByMessage].map(([message, group]) => `${group.map((robot) => robot.name).join(", ")} ${message}`.trim());
}

function groupByKey(items, getKey) {
  const groups = new Map();
  for (const item of items) groups.set(getKey(item), [...(groups.get(getKey(item)) ?? []), item]);
  return groups;
}

function createDecision({ name, colour, decision, remainingRisks, reactionMs }, isInTeam) {
  const dot = createSvg("svg", { viewBox: "-1 -1 2 2", class: "dot" }, createSvg("circle", { r: 1, fill: colour }));
  const nameLabel = name && createHtml("span", { class: "robot-name" }, dot, name);
  if (!decision) return createHtml("div", { class: "robot" }, createHtml("p", { class: "action" }, nameLabel, "none yet"));
  const details = [
    `step ${formatNumber(decision.step)}`,
    decision.basis === "search" ? `${formatNumber(decision.simulationCount)} simulations` : decision.basis,
    reactionMs === null ? `${formatNumber(decision.durationMs, 1)} ms` : `reaction ${formatNumber(reactionMs, 1)} ms`,
  ];
  return createHtml(
    "div",
    { class: isInTeam ? "robot teammate" : "robot" },
    createHtml("p", { class: "action" }, nameLabel, decision.action || "none"),
    createHtml("p", { class: "details" }, details.join(" · ")),
    Object.entries(remainingRisks).map(([goalName, risk]) =>
      createHtml("p", { class: "risk" }, `risk left of ${goalName}`, createHtml("meter", { value: risk }), createHtml("b", {}, formatNumber(risk, 3))),
    ),
    decision.candidates.length > 1 && createCandidateTable(decision, isInTeam ? MAX_CANDIDATES_IN_TEAM : MAX_CANDIDATES),
  );
}

function createCandidateTable(decision, maxRows) {
  const candidates = decision.candidates.slice(0, maxRows);
  const values = candidates.map((candidate) => candidate.value);
  const [minValue, maxValue] = [Math.min(...values), Math.max(...values)];
  const range = maxValue - minValue;
  // Show two significant digits of the range of the values, with at most three decimals.
  const decimals = Math.min(Math.max(1 - Math.floor(Math.log10(range || Math.abs(maxValue) || 1)), 0), 3);
  const header = createHtml("tr", {}, ["candidate", "", "value", "tried"].map((text) => createHtml("th", { scope: "col" }, text)));
  const rows = candidates.map(({ action, value, standardError, simulationCount }) =>
    createHtml(
      "tr",
      { class: action === decision.action ? "selected" : undefined },
      createHtml("td", { title: action }, action),
      createHtml("td", {}, createHtml("meter", { value: 0.06 + (0.94 * (value - minValue)) / (range || 1), "aria-hidden": true })),
      createHtml("td", {}, formatNumber(value, decimals), standardError > 0 && createHtml("small", {}, ` ±${formatNumber(standardError, decimals)}`)),
      createHtml("td", {}, formatNumber(simulationCount)),
    ),
  );
  return createHtml("table", { class: "candidates" }, header, rows);
}

function createRateRows([trueRates, modelRates]) {
  const names = Object.keys(trueRates);
  const isMismatch = (name) => modelRates && modelRates[name] !== trueRates[name];
  const createRow = (title, cells) => createHtml("tr", {}, createHtml("th", { scope: "row" }, title), cells);
  const createCells = (rates) => names.map((name) => createHtml("td", { class: isMismatch(name) ? "mismatch" : undefined }, formatRate(rates[name])));
  return names.length > 0 && [
    createRow("rate", names.map((name) => createHtml("th", { scope: "col" }, name))),
    createRow("true", createCells(trueRates)),
    modelRates && createRow("model", createCells(modelRates)),
  ];
}

function createTimelineEntry({ sceneIndex, step, robotName, label, text }, seekTo) {
  const button = createHtml(
    "button",
    { click: () => seekTo(sceneIndex), "data-key": `${sceneIndex} ${text}`, class: label },
    createHtml("span", { class: "step-number" }, formatNumber(step)),
    createHtml("span", { class: "label" }, label),
    createHtml("span", {}, robotName && createHtml("b", {}, `${robotName} `), text),
  );
  return createHtml("li", {}, button);
}
