// The controls that stop a live mission and inject events into it.
// They act on the latest frame, even while an earlier one is displayed.

import { createHtml, getElement, setChildren } from "./dom.js";

const REQUEST_TIMEOUT_MS = 8000; // The server responds within 4 s, even if a node is down.

/** Posts `body` to `path`, shows any error in the element `errorId`, and returns whether it succeeded. */
export async function postRequest(path, body, errorId) {
  let error = "";
  // Clear it now, because this request may succeed after a later one has failed.
  getElement(errorId).textContent = "";
  try {
    const signal = AbortSignal.timeout(REQUEST_TIMEOUT_MS);
    const response = await fetch(path, { method: "POST", body: JSON.stringify(body), signal });
    if (!response.ok) error = (await response.json()).error;
  } catch {
    error = "No response: check the timeline to see whether the request took effect.";
  }
  if (error) getElement(errorId).textContent = error;
  return !error;
}

/** Calls `handleSubmit` with the fields of `form` when it is submitted, and returns `form`. */
export function setSubmitHandler(form, handleSubmit) {
  form.onsubmit = (event) => {
    event.preventDefault();
    handleSubmit(form.elements);
  };
  return form;
}

const injectEvent = (event) => postRequest("inject", event, "disturb-error");
const callGuardService = (service) => postRequest(service, {}, "brakes-error");
const createOption = (text, value) => createHtml("option", { value }, text);
const isSlipRate = (name) => name === "slip" || name === "failure";

export class Controls {
  #mapView;
  #isLive = false;
  #rates = {};
  #targetSelectors = [];

  constructor(mapView) {
    this.#mapView = mapView;
    const stopRobots = () => this.#isLive && callGuardService("stop");
    getElement("stop").onclick = stopRobots;
    addEventListener("keydown", (event) => event.key === "Escape" && stopRobots());
    getElement("release").onclick = () => callGuardService("start");
    getElement("rate").elements.rate.onchange = () => this.#showSelectedRate();
    setSubmitHandler(getElement("rate"), ({ rate, value }) => injectEvent({ set: { [rate.value]: value.valueAsNumber } }));
  }

  /** Builds the controls in `setup.controls`, which is null in a replay. */
  applySetup({ controls, map }) {
    this.#isLive = Boolean(controls);
    for (const element of document.querySelectorAll(".live")) element.hidden = !this.#isLive;
    const { eventControls = [], rates = {} } = controls ?? {};
    // A control that needs a target is unusable if it has none.
    const usableControls = eventControls.filter(({ event, targets }) => event || targets.length > 0);
    this.#buildEventControls(usableControls, Boolean(map));
    this.#buildRateForm(rates);
    getElement("disturb").hidden = usableControls.length === 0 && getElement("rate").hidden;
  }

  setLatestFrame(frame) {
    this.#rates = frame.rates;
    getElement("release").classList.toggle("highlighted", frame.robots.some((robot) => !robot.isReleased));
    for (const selector of this.#targetSelectors) selector.setActiveTargets(frame.activeTargets);
  }

  #buildEventControls(eventControls, hasMap) {
    const forms = [];
    const buttons = [];
    this.#targetSelectors = [];
    for (const control of eventControls) {
      if (control.targets.length > 0) {
        const selector = new TargetSelector(control);
        this.#targetSelectors.push(selector);
        forms.push(selector.form);
      } else if (control.takesPoint) {
        forms.push(createPointForm(control));
      } else {
        buttons.push(createHtml("button", { id: control.name, click: () => injectEvent(control.event) }, control.label));
      }
    }
    setChildren(getElement("event-forms"), forms);
    setChildren(getElement("event-buttons"), buttons);

    const mapTargets = this.#targetSelectors.flatMap((selector) => selector.mapTargets);
    const pointControl = eventControls.find((control) => control.takesPoint);
    this.#mapView.setClickHandlers(mapTargets, pointControl && ((x, y) => injectAtPoint(pointControl, x, y)));
    getElement("hint").textContent = hasMap && (mapTargets.length > 0 || pointControl) ? "or click on the map" : "";
  }

  #buildRateForm(rates) {
    const form = getElement("rate");
    const names = Object.keys(rates).sort((left, right) => isSlipRate(right) - isSlipRate(left));
    form.hidden = names.length === 0;
    setChildren(form.elements.rate, names.map((name) => createOption(name === "failure" ? "failure (slip)" : name, name)));
    this.#rates = rates;
    this.#showSelectedRate();
  }

  #showSelectedRate() {
    const { rate, value } = getElement("rate").elements;
    value.value = this.#rates[rate.value] ?? "";
  }
}

/** The form and the clickable map elements of an event control that applies to a node or an edge. */
class TargetSelector {
  #control;
  #select;
  #button;
  #activeNames = [];

  constructor(control) {
    this.#control = control;
    const options = control.targets.map(({ name }) => createOption(name, name));
    this.#select = createHtml("select", { "aria-label": control.targetLabel, change: () => this.#updateButton() }, options);
    this.#button = createHtml("button", {}, control.label);
    this.form = createHtml("form", { id: control.name, class: "row" }, this.#select, this.#button);
    setSubmitHandler(this.form, () => this.#injectAtTarget(this.#selectedTarget));
  }

  /** The targets in the form that `MapView.setClickHandlers` takes. */
  get mapTargets() {
    const { label, undoLabel, targets } = this.#control;
    const action = undoLabel ? `${label} or ${undoLabel.toLowerCase()}` : label;
    return targets.map((target) => ({
      points: target.points,
      title: `${action} ${target.name}`,
      handleClick: () => this.#injectAtTarget(target),
    }));
  }

  setActiveTargets(namesByControl) {
    this.#activeNames = namesByControl[this.#control.name] ?? [];
    this.#updateButton();
  }

  get #selectedTarget() {
    return this.#control.targets[this.#select.selectedIndex];
  }

  #canUndo(target) {
    return Boolean(target.undoEvent) && this.#activeNames.includes(target.name);
  }

  #injectAtTarget(target) {
    injectEvent(this.#canUndo(target) ? target.undoEvent : target.event);
  }

  #updateButton() {
    this.#button.textContent = this.#canUndo(this.#selectedTarget) ? this.#control.undoLabel : this.#control.label;
  }
}

function createPointForm(control) {
  const fields = ["x", "y"].map((name) =>
    createHtml("label", {}, `${name} `, createHtml("input", { name, type: "number", step: "any", required: "" })),
  );
  const form = createHtml("form", { id: control.name, class: "row" }, fields, createHtml("button", {}, control.label));
  return setSubmitHandler(form, ({ x, y }) => injectAtPoint(control, x.valueAsNumber, y.valueAsNumber));
}

/** Injects the event of `control`, with its placeholders replaced by map coordinates in metres. */
function injectAtPoint(control, x, y) {
  const coordinates = new Map([["$x", x], ["$y", y]]);
  injectEvent(JSON.parse(JSON.stringify(control.event), (_key, value) => coordinates.get(value) ?? value));
}
