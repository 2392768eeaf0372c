// The list of stored inspections, grouped by object.

import { coalesceCalls, getJson } from "./api.js";
import { createCard, createField, formatSentence, h, setChildren } from "./dom.js";
import { getReviewHash, isIncomplete } from "./station.js";

const DATE_FORMAT = { dateStyle: "long", timeStyle: "short", timeZone: "UTC" };

const normalizeText = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replaceAll("ł", "l").trim();

function groupByObject(listings) {
  const groups = new Map();
  for (const listing of listings.toSorted((a, b) => b.started_utc.localeCompare(a.started_utc))) {
    const key = JSON.stringify([normalizeText(listing.object), normalizeText(listing.inventory)]);
    groups.set(key, [...(groups.get(key) ?? []), listing]);
  }
  return [...groups.values()];
}

function createListItem({ id, started_utc, findings, verdict, simulated, outcome, problem }) {
  const dateText = started_utc ? `${new Date(started_utc).toLocaleString("en-GB", DATE_FORMAT)} UTC` : id;
  const hasResult = findings !== null;
  return h(
    "li",
    {},
    hasResult ? h("a", { href: getReviewHash(id) }, dateText) : h("span", {}, dateText),
    h(
      "span.muted",
      {},
      hasResult && isIncomplete(outcome) && h("strong", {}, "Cut short. "),
      hasResult ? `Automatic result: ${verdict}` : ["No result. ", formatSentence(problem)],
    ),
    simulated && h("span.chip.simulated", {}, "Simulated"),
  );
}

export async function createHistoryScreen() {
  let groups = groupByObject(await getJson("inspections"));
  const searchInput = h("input", { type: "search", oninput: renderList });
  const results = h("div.stack");

  function renderList() {
    const cards = groups
      .filter(([{ object, inventory }]) =>
        normalizeText(`${object} ${inventory}`).includes(normalizeText(searchInput.value)),
      )
      .map((group) => {
        const title = [group[0].object || "Unnamed object", h("small", {}, group[0].inventory)];
        return createCard(title, h("ul.history", {}, group.map(createListItem)));
      });
    const emptyText = groups.length ? "No object matches." : "There are no inspections yet.";
    setChildren(results, cards.length ? cards : h("p.empty", {}, emptyText));
  }

  let listedKey = null;
  /** Fetch the list again when an analysis has ended. */
  const update = coalesceCalls(async ({ connection_error, state }) => {
    const key = JSON.stringify([state.station_id, state.run?.id, state.run?.analysed, state.recovery]);
    if (connection_error || key === listedKey) return;
    const listings = await getJson("inspections").catch(() => null);
    if (!listings) return;
    listedKey = key;
    if (JSON.stringify(groupByObject(listings)) === JSON.stringify(groups)) return;
    groups = groupByObject(listings);
    renderList();
  });

  renderList();
  const heading = h("div.row.spread", {}, h("h1", {}, "Past inspections"), createField("Find an object", searchInput));
  return { element: h("div.screen", {}, heading, results), update };
}
