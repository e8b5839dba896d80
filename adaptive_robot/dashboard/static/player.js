// Selects the frame to display: the latest one, or the one at the slider's position.

import { createSvg, getElement, renderIfChanged } from "./dom.js";

const fetchJson = async (path) => (await fetch(path)).json();

export class Player {
  /** The last frame that the server has pushed. */
  latestFrame = null;
  /** Whether the display follows the latest frame of a live mission. */
  isFollowing = false;

  #renderFrame;
  #renderRobots;
  #sceneTime = 0; // A scene index. Its fractional part interpolates towards the next scene.
  #displayedIndex = null;
  #isLive = false;
  #isPlaying = false;
  #isFetching = false;
  #animationId;

  constructor(renderFrame, renderRobots) {
    this.#renderFrame = renderFrame;
    this.#renderRobots = renderRobots;
    getElement("slider").oninput = (event) => this.seekTo(event.target.valueAsNumber);
    getElement("follow").onclick = () => this.#followLatestFrame();
    getElement("play").onclick = () => (this.#isPlaying ? this.#setPlaying(false) : this.#startPlayback());
  }

  applySetup({ controls }) {
    this.#isLive = Boolean(controls);
    this.latestFrame = null;
    this.#displayedIndex = null;
    this.#sceneTime = 0;
    this.#setFollowing(this.#isLive);
    this.#setPlaying(false);
  }

  setLatestFrame(frame) {
    const isFirstFrame = !this.latestFrame;
    this.latestFrame = frame;
    getElement("slider").max = frame.sceneIndex;
    getElement("ticks").setAttribute("viewBox", `0 0 ${Math.max(frame.sceneIndex, 1)} 1`);
    renderIfChanged(getElement("ticks"), frame.ticks, (sceneIndices) =>
      createSvg("path", { d: sceneIndices.map((sceneIndex) => `M${sceneIndex},0v1`).join("") }),
    );
    if (this.isFollowing) this.#followLatestFrame();
    else if (isFirstFrame) this.#fetchScene();
  }

  seekTo(sceneIndex) {
    this.#setFollowing(false);
    this.#setPlaying(false);
    this.#sceneTime = sceneIndex;
    this.#fetchScene();
  }

  #followLatestFrame() {
    this.#setFollowing(true);
    this.#setPlaying(false);
    if (!this.latestFrame) return;
    this.#sceneTime = this.latestFrame.sceneIndex;
    this.#displayFrame(this.latestFrame);
  }

  #startPlayback() {
    if (!this.latestFrame) return;
    if (this.#sceneTime >= this.latestFrame.sceneIndex) this.#sceneTime = 0;
    this.#setFollowing(false);
    this.#setPlaying(true);
    let previousMs = performance.now();
    const advancePlayback = () => {
      const nowMs = performance.now();
      const lastIndex = this.latestFrame.sceneIndex;
      const scenesPerSecond = getElement("pace").value;
      this.#sceneTime = Math.min(this.#sceneTime + (scenesPerSecond * (nowMs - previousMs)) / 1000, lastIndex);
      previousMs = nowMs;
      this.#fetchScene();
      if (this.#sceneTime < lastIndex) this.#animationId = requestAnimationFrame(advancePlayback);
      else if (this.#isLive) this.#followLatestFrame();
      else this.#setPlaying(false);
    };
    advancePlayback();
  }

  // Only one scene is requested at a time, so that dragging the slider does not queue requests.
  async #fetchScene() {
    if (this.#isFetching) return;
    this.#isFetching = true;
    try {
      let requestedTime = null;
      while (requestedTime !== this.#sceneTime && !this.isFollowing) {
        requestedTime = this.#sceneTime;
        const sceneIndex = Math.floor(requestedTime);
        const [frame, robotLayer] = await Promise.all([
          sceneIndex !== this.#displayedIndex && fetchJson(`frame/${sceneIndex}`),
          fetchJson(`robots/${requestedTime.toFixed(3)}`),
        ]);
        if (this.isFollowing) break;
        if (frame) this.#displayFrame(frame);
        this.#renderRobots(robotLayer);
      }
    } catch {
      this.#setPlaying(false); // The connection banner reports the cause.
    } finally {
      this.#isFetching = false;
    }
  }

  #displayFrame(frame) {
    this.#displayedIndex = frame.sceneIndex;
    getElement("slider").value = Math.floor(this.#sceneTime);
    getElement("slider").setAttribute("aria-valuetext", `step ${frame.step}`);
    this.#renderFrame(frame);
  }

  #setFollowing(isFollowing) {
    // A frame that was displayed live must be fetched again, because later records can complete it.
    if (this.isFollowing) this.#displayedIndex = null;
    this.isFollowing = isFollowing;
    getElement("follow").setAttribute("aria-pressed", isFollowing);
    document.body.classList.toggle("rewound", this.#isLive && !isFollowing);
  }

  #setPlaying(isPlaying) {
    cancelAnimationFrame(this.#animationId);
    this.#isPlaying = isPlaying;
    getElement("play").textContent = isPlaying ? "Pause" : "Play";
  }
}
