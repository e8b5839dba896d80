// Lists the goals of the displayed frame, and changes those of a live mission.

import { postRequest, setSubmitHandler } from "./controls.js";
import { createHtml, getElement, renderIfChanged } from "./dom.js";
import { createPill } from "./panels.js";

const injectEvent = (event) => postRequest("inject", event, "goal-error");

export class GoalPanel {
  #canChangeGoals = false;
  #latestFrame = { goals: [], knownGoals: [] };

  constructor() {
    setSubmitHandler(getElement("new-goal"), ({ kind, formula }) => this.#defineGoal(kind.value, formula));
  }

  applySetup({ controls }) {
    this.#canChangeGoals = Boolean(controls?.canChangeGoals);
    getElement("new-goal").hidden = !this.#canChangeGoals;
  }

  setLatestFrame(frame) {
    this.#latestFrame = frame;
  }

  /** Renders the goals of `frame`. Inactive goals and buttons appear only if `isLatest` is true. */
  renderFrame(frame, isLatest) {
    const isEditable = Boolean(isLatest && this.#canChangeGoals);
    const isInactive = ({ name }) => !frame.goals.some((goal) => goal.name === name);
    const goals = [...frame.goals, ...(isEditable ? frame.knownGoals.filter(isInactive) : [])];
    renderIfChanged(getElement("goals"), [goals, isEditable], () =>
      goals.map((goal) =>
        createHtml(
          "li",
          { class: goal.status ? undefined : "inactive" }, // Only an active goal has a status.
          createHtml("span", {}, createHtml("b", {}, goal.name), " ", createHtml("small", {}, goal.kind)),
          createHtml("span", {}, goal.status && createPill(goal.status), isEditable && this.#createButtons(goal, frame.goals)),
          createHtml("code", {}, goal.formula),
        ),
      ),
    );
  }

  #createButtons({ name, kind, status }, activeGoals) {
    const createButton = (text, eventKey) => {
      const label = `${text} ${name}`;
      const click = () => injectEvent({ [eventKey]: [name] });
      return createHtml("button", { click, "aria-label": label, "data-key": label }, text);
    };
    const isAchieveGoal = kind === "achieve";
    if (status) {
      const isLastAchieveGoal = isAchieveGoal && activeGoals.filter((goal) => goal.kind === kind).length === 1;
      return !isLastAchieveGoal && createButton("Drop", "deactivate");
    }
    return [createButton("Add", "activate"), isAchieveGoal && createButton("Switch to", "goals")];
  }

  async #defineGoal(kind, formulaInput) {
    let suffix = 1;
    while (this.#latestFrame.knownGoals.some((goal) => goal.name === `goal_${suffix}`)) suffix += 1;
    const formula = formulaInput.value;
    const eventKey = kind === "achieve" ? "goals" : "activate";
    const isAccepted = await injectEvent({ [eventKey]: { [`goal_${suffix}`]: { [kind]: formula } } });
    if (formulaInput.value !== formula) return; // The user has edited it since.
    formulaInput.setAttribute("aria-invalid", !isAccepted);
    if (isAccepted) formulaInput.value = "";
  }
}
