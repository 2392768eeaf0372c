// The header of every screen: phase, lamp status, stop button and alarms.

import { postJson } from "./api.js";
import { clearError, createButton, formatSentence, h, renderIfChanged, setChildren, showToast } from "./dom.js";
import { getLampStatus, LAMP_STATUSES, PHASE_LABELS } from "./station.js";

const chips = h("div.chips");
const stopButton = createButton("Stop heating", requestStop, "stop");

async function requestStop() {
  showToast("Asking the station to stop…");
  try {
    await postJson("stop");
  } catch (error) {
    throw new Error(`the stop was NOT confirmed (${error.message}). Switch the lamps off at the controller`);
  }
  showToast("The station has the request to stop. Any cooling is still recorded.");
}

async function clearFaults() {
  const { faults } = await postJson("reset");
  if (faults.length > 0) showToast("The fault came back at once, so its cause remains.");
}

export function renderHeader(live) {
  const { connection_error: connectionError, state } = live;
  const lampStatus = getLampStatus(live);
  if (!stopButton.isConnected) setChildren(document.getElementById("status"), chips, stopButton);
  // The error of an unconfirmed stop is obsolete once the station reconnects with its lamps off.
  const isReconnected = !connectionError && document.body.classList.contains("disconnected");
  if (isReconnected && lampStatus === LAMP_STATUSES.off) clearError(document.querySelector("header"));
  document.body.classList.toggle("disconnected", Boolean(connectionError));
  document.title = connectionError ? "No connection – Thermart" : `${PHASE_LABELS[state.state]} – Thermart`;

  renderIfChanged(chips, [connectionError, state?.state, state?.simulated, lampStatus], () => [
    state?.simulated && h("span.chip.simulated", {}, "Simulated"),
    !connectionError && h("span.chip", {}, PHASE_LABELS[state.state]),
    h(lampStatus.isHighlighted ? "span.chip.lamp.on" : "span.chip.lamp", {}, lampStatus.label),
  ]);
  const alarms = document.getElementById("alarms");
  renderIfChanged(alarms, [connectionError, state?.faults, live.on_site], () =>
    connectionError ? createConnectionAlarm(live) : createFaultAlarm(live),
  );
}

function createConnectionAlarm({ connection_error: connectionError, state }) {
  const advice = " What you see is out of date, and the lamps may be on. The page keeps trying.";
  const title = h("strong", {}, "No connection to the station. ");
  return h("div.alarm", {}, h("p", {}, title, formatSentence(connectionError), state && advice));
}

function createFaultAlarm({ state, on_site }) {
  if (state.faults.length === 0) return null;
  // A device's message may quote a command between backticks.
  const parts = state.faults
    .map((fault) => formatSentence(fault.text))
    .join(" ")
    .split("`");
  const text = parts.map((part, index) => (index % 2 ? h("code", {}, part) : part));
  const resetButton = on_site && createButton("Clear the fault", clearFaults);
  return h("div.alarm", {}, h("p", {}, h("strong", {}, "Fault. "), text), resetButton);
}
