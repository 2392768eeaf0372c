// Polling of the station's state, and its labels.

import { coalesceCalls, getJson } from "./api.js";

const POLL_INTERVAL_MS = 300;
const REQUEST_TIMEOUT_MS = 4000;

export const PHASE_LABELS = {
  idle: "At rest",
  baseline: "Measuring at rest",
  heating: "Heating",
  cooling: "Cooling",
  analysing: "Analysing",
  fault: "Fault",
};

export const isRunning = (state) => !["idle", "fault"].includes(state.state);

export const isIncomplete = (outcome) => ["stopped", "fault", "interrupted"].includes(outcome);

export const getReviewHash = (id) => `#review/${encodeURIComponent(id)}`;

export function formatDuration(seconds) {
  const wholeSeconds = Math.max(0, Math.ceil(seconds));
  return `${Math.floor(wholeSeconds / 60)}:${String(wholeSeconds % 60).padStart(2, "0")}`;
}

export const LAMP_STATUSES = {
  off: { label: "Lamps off", shortLabel: "Off", isHighlighted: false },
  both: { label: "Lamps on", shortLabel: "On", isHighlighted: true },
  first: { label: "Lamp 1 on", shortLabel: "Lamp 1 on", isHighlighted: true },
  second: { label: "Lamp 2 on", shortLabel: "Lamp 2 on", isHighlighted: true },
  stuck: { label: "Lamps may be on", shortLabel: "May be on", isHighlighted: true },
  unknown: { label: "Lamps unknown", shortLabel: "Unknown", isHighlighted: false },
};

/** Return one of `LAMP_STATUSES`. */
export function getLampStatus({ connection_error, state }) {
  if (connection_error || !state) return LAMP_STATUSES.unknown;
  // After these faults, `state.lamps` is unreliable.
  const codes = state.faults.map((fault) => fault.code);
  if (codes.includes("lamp_stuck")) return LAMP_STATUSES.stuck;
  if (codes.includes("lamp_board")) return LAMP_STATUSES.unknown;
  const [isFirstOn, isSecondOn] = state.lamps;
  if (isFirstOn !== isSecondOn) return isFirstOn ? LAMP_STATUSES.first : LAMP_STATUSES.second;
  return isFirstOn ? LAMP_STATUSES.both : LAMP_STATUSES.off;
}

export async function pollStation(onState) {
  let live = {};
  for (;;) {
    try {
      live = await getJson("live", REQUEST_TIMEOUT_MS);
    } catch (error) {
      live = { ...live, connection_error: error.message };
    }
    try {
      onState(live);
    } catch (error) {
      // An error in a screen must not stop the updates of the header's lamp status.
      reportError(error);
    }
    await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MS));
  }
}

/** Return a function of the live state that fetches `live/<kind>` when its message id changes. */
export function createImageLoader(kind, onImage) {
  let loadedMessageId = null;
  return coalesceCalls(async (live) => {
    if (live.connection_error || !live[kind] || live[kind] === loadedMessageId) return;
    const response = await getJson(`live/${kind}`, REQUEST_TIMEOUT_MS).catch(() => null);
    if (!response) return;
    loadedMessageId = live[kind];
    onImage(response);
  });
}
