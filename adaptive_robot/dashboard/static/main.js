// Maintains the WebSocket connection, and dispatches its messages to the components of the page.

import { Controls } from "./controls.js";
import { renderCurves } from "./curves.js";
import { getElement } from "./dom.js";
import { GoalPanel } from "./goals.js";
import { MapView } from "./map.js";
import { renderHealth, renderPanels } from "./panels.js";
import { Player } from "./player.js";

const RETRY_DELAY_MS = 500;
const TIMEOUT_MS = 3000; // The server sends a heartbeat twice a second.

let setup, serverError;
const mapView = new MapView();
const controls = new Controls(mapView);
const goalPanel = new GoalPanel();
const player = new Player(renderFrame, (layer) => mapView.renderRobots(layer));

function renderFrame(frame) {
  mapView.renderFrame(frame);
  renderPanels(setup, frame, (sceneIndex) => player.seekTo(sceneIndex));
  renderCurves(setup, frame);
  goalPanel.renderFrame(frame, player.isFollowing);
}

function handleMessage(message) {
  if (message.setup) {
    setup = message.setup;
    document.title = getElement("title").textContent = setup.title;
    document.body.classList.toggle("no-map", !setup.map);
    mapView.applySetup(setup);
    controls.applySetup(setup);
    goalPanel.applySetup(setup);
    player.applySetup(setup);
  }
  if (message.frame) {
    controls.setLatestFrame(message.frame);
    goalPanel.setLatestFrame(message.frame);
    player.setLatestFrame(message.frame);
  }
  if (message.robotLayer && player.isFollowing) mapView.renderRobots(message.robotLayer);
  if (message.health) renderHealth(message.health);
  if (message.setup || message.error) serverError = message.error;
  if (serverError) showConnectionStatus(`This mission cannot be shown, but is still running. ${serverError}`, true);
  else showConnectionStatus(player.latestFrame ? "" : "Waiting for the mission to start…");
}

function showConnectionStatus(text, isError = false) {
  const banner = getElement("connection");
  if (banner.textContent !== text) banner.textContent = text;
  document.body.classList.toggle("disconnected", isError);
}

function showDisconnection() {
  const hasEnded = setup?.controls && player.latestFrame && player.latestFrame.status !== "running";
  renderHealth({});
  if (hasEnded) showConnectionStatus("The mission is over. The next one will show here; to look back, use adaptive-robot replay.");
  else showConnectionStatus("The connection is lost, and the mission may still be running. Trying again…", true);
}

function openConnection() {
  const socket = new WebSocket(`ws://${location.host}/stream`);
  let timeoutId;
  const handleDisconnection = () => {
    clearTimeout(timeoutId);
    socket.onclose = socket.onmessage = null;
    socket.close();
    showDisconnection();
    scheduleReconnection();
  };
  // A hung server or a broken SSH tunnel does not close the socket, so a timeout is needed.
  const restartTimeout = () => {
    clearTimeout(timeoutId);
    timeoutId = setTimeout(handleDisconnection, TIMEOUT_MS);
  };
  socket.onmessage = (event) => {
    handleMessage(JSON.parse(event.data));
    restartTimeout();
  };
  socket.onclose = handleDisconnection;
  restartTimeout();
}

// Browsers back off after each failed WebSocket connection, so this probes with HTTP requests.
function scheduleReconnection() {
  const probeServer = () => fetch("page.css", { method: "HEAD", signal: AbortSignal.timeout(TIMEOUT_MS) });
  setTimeout(() => probeServer().then(openConnection, scheduleReconnection), RETRY_DELAY_MS);
}

openConnection();
