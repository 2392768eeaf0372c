// Routing: selects the screen from `location.hash` and passes it the station's state.

import { getJson } from "./api.js";
import { formatSentence, h, setChildren } from "./dom.js";
import { renderHeader } from "./header.js";
import { createHistoryScreen } from "./history-screen.js";
import { pendingSetup } from "./pending-setup.js";
import { createReviewScreen } from "./review-screen.js";
import { createRunScreen } from "./run-screen.js";
import { createSetupScreen } from "./setup-screen.js";
import { getReviewHash, isRunning, pollStation } from "./station.js";

const main = document.querySelector("main");
const about = await getJson("about");
let live = null;
let activeScreen = { key: null, screen: null };
let cachedSetup = { key: null, screen: null };

function selectScreen() {
  const [route, name] = location.hash.slice(1).split("/");
  if (!about.live) return ["review", () => createReviewScreen(about.inspection)];
  if (route === "review") return [location.hash, () => createReviewScreen(decodeURIComponent(name))];
  if (route === "past") return ["past", createHistoryScreen];
  const state = live?.state;
  if (!state) return ["waiting", () => ({ element: h("p.empty", {}, "Waiting for the station…") })];
  if (isRunning(state)) return [`run ${state.run?.id}`, createRunScreen];
  // The form is reused after navigation or a cancelled run; any other run changes `next_setup_id`.
  const key = `setup ${state.next_setup_id} ${state.shape} ${live.on_site}`;
  if (cachedSetup.key !== key) cachedSetup = { key, screen: createSetupScreen(live) };
  return [key, () => cachedSetup.screen];
}

async function renderScreen() {
  const [key, createScreen] = selectScreen();
  if (key !== activeScreen.key) {
    const current = (activeScreen = { key, screen: null });
    for (const link of document.querySelectorAll("nav a")) {
      const isCurrent = link.hash === (/^(past|#review)/.test(key) ? "#past" : "#live");
      link.ariaCurrent = isCurrent ? "page" : null;
    }
    setChildren(main, h("p.empty", {}, "Opening…"));
    try {
      current.screen = await createScreen();
    } catch (error) {
      current.screen = { element: h("p.empty", {}, formatSentence(error.message)) };
    }
    if (activeScreen !== current) return;
    setChildren(main, current.screen.element);
    scrollTo(0, 0);
  }
  if (live?.state) activeScreen.screen?.update?.(live);
}

const getResultId = (state) => (state?.run?.analysed && !isRunning(state) ? state.run.id : null);
let lastResultId;

function handleState(next) {
  // Keep `on_site` while disconnected, so that the screen is not replaced.
  live = next.connection_error && live?.state ? { ...next, on_site: live.on_site } : next;
  renderHeader(live);
  if (live.state) {
    pendingSetup.receiveState(live);
    const resultId = getResultId(live.state);
    const isLiveScreen = /^(run|setup)/.test(activeScreen.key);
    if (resultId && lastResultId !== undefined && resultId !== lastResultId && isLiveScreen)
      location.hash = getReviewHash(resultId);
    lastResultId = resultId ?? lastResultId ?? null;
  }
  renderScreen();
}

addEventListener("hashchange", renderScreen);
document.querySelector("nav").hidden = !about.live;
renderScreen();
if (about.live) pollStation(handleState);
