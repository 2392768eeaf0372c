// The review screen: an inspection's findings over the photograph, with the edit controls.

import { createCurvePanel } from "./curve-panel.js";
import {
  clearError,
  createButton,
  createCard,
  createQualityList,
  createRow,
  formatSentence,
  h,
  renderIfChanged,
  setChildren,
} from "./dom.js";
import { createDrawingTool } from "./drawing-tool.js";
import { createFindingList, getFindingKey, isStructure } from "./finding-list.js";
import { Inspection } from "./inspection.js";
import { createMapViewer } from "./map-viewer.js";
import { createRegionShape } from "./measurement-tools.js";
import { createReportPanel } from "./report-panel.js";

const POLL_INTERVAL_MS = 1000;
// On a remote host, each poll requests a file listing from the station.
const REMOTE_POLL_INTERVAL_MS = 5000;

function isPointInRing(ring, [x, y]) {
  const crossings = ring.filter(([x0, y0], index) => {
    const [x1, y1] = ring.at(index - 1);
    return y0 > y !== y1 > y && x < x0 + ((x1 - x0) * (y - y0)) / (y1 - y0);
  });
  return crossings.length % 2 === 1;
}

function isPointInFinding({ outline, holes }, point) {
  return isPointInRing(outline, point) && !holes.some((hole) => isPointInRing(hole, point));
}

const getClassNames = (item, isSelected) =>
  [item.decision, isStructure(item) && "structure", isSelected && "selected"].filter(Boolean);

function createFindingShapes(item, isSelected) {
  const className = getClassNames(item, isSelected).join(" ");
  return [item.outline, ...item.holes].map((points) => ({ points, className }));
}

function createLabelPin(item, isSelected) {
  const [x, y] = item.outline.reduce((top, point) => (point[1] < top[1] ? point : top));
  const className = ["tag", ...getClassNames(item, isSelected)].join(".");
  return { point: [Math.min(0.97, Math.max(0.03, x)), Math.max(0.06, y)], text: item.name, className };
}

function createReachTable({ caption, rows }) {
  const [headings, ...cellRows] = rows[0].map((_, index) => rows.map((cells) => cells[index]));
  const createTableRow = (tag, cells) =>
    h(
      "tr",
      {},
      cells.map((text) => h(tag, {}, text)),
    );
  return h(
    "table.reach",
    {},
    h("caption", {}, caption),
    createTableRow("th", headings),
    cellRows.map((cells) => createTableRow("td", cells)),
  );
}

/** The screen for one analysis. `getFields()` returns all its autosaved fields. */
function createAnalysisScreen(inspection, notice) {
  const { summary, inspected } = inspection.review;
  let selectedKey = null;
  let probePins = [];
  let isReportBlocked = false;

  const curve = createCurvePanel(inspection, (pins) => {
    probePins = pins;
    renderImageView();
  });
  const viewer = createMapViewer(inspection, curve.setMarkerTime);
  const list = createFindingList(inspection, (item) => selectFinding(item, [item.x, item.y]));
  const drawing = createDrawingTool(inspection, viewer.imageView, renderImageView, endDrawing);
  const report = createReportPanel(inspection, saveScreen, () => element);
  const getFields = () => [...report.fields, ...list.fields];
  const [title, headline, detectionLimits, quality] = [h("h1"), h("h2"), h("p.muted"), createCard()];
  const notices = h("div.stack");
  const warningsButton = createButton("", () => quality.scrollIntoView(), "amber");
  const probeTool = {
    onPick(point) {
      selectFinding(
        inspection.review.items.findLast((item) => isPointInFinding(item, point)),
        point,
      );
      if (selectedKey) list.scrollToRow(selectedKey);
    },
  };

  function renderImageView() {
    const { items } = inspection.review;
    const { region } = summary.settings;
    const isSelected = (item) => getFindingKey(item) === selectedKey;
    const shapes = items.flatMap((item) => createFindingShapes(item, isSelected(item)));
    if (region) shapes.unshift(createRegionShape(region, inspection.shape));
    const labels = items.map((item) => createLabelPin(item, isSelected(item)));
    viewer.imageView.drawShapes([...shapes, ...drawing.getShapes()], [...labels, ...probePins, ...drawing.getPins()]);
  }

  /** A corrected scale changes the verdict, the detection limits and the notes. */
  function renderQuality() {
    const { summary: currentSummary, coverage, reach_table } = inspection.review;
    const warningCount = currentSummary.quality.filter((note) => note.severity === "warning").length;
    warningsButton.hidden = warningCount === 0;
    warningsButton.textContent = `${warningCount} warning${warningCount > 1 ? "s" : ""}`;
    detectionLimits.hidden = currentSummary.findings.length > 0;
    setChildren(detectionLimits, !detectionLimits.hidden && currentSummary.reach.text);
    renderIfChanged(quality, [currentSummary.verdict, currentSummary.quality, currentSummary.reach], () => [
      h("h2", {}, "Quality, and what could not be seen"),
      h("p", {}, `The automatic analysis concluded: ${currentSummary.verdict}`),
      createQualityList(currentSummary.quality),
      h("p", {}, coverage),
      h("p", {}, currentSummary.reach.text),
      reach_table && createReachTable(reach_table),
      h("p.muted", {}, `A finding is a thermal anomaly for you to judge. ${currentSummary.calibration}`),
    ]);
  }

  function render() {
    const { details, support } = inspection.review;
    const object = details.object || (summary.inspection ? "" : summary.input.name) || "Unnamed object";
    const subtitle = [details.inventory, inspected, support && `Support: ${support}`].filter(Boolean).join(" · ");
    setChildren(title, object, h("small", {}, subtitle));
    const [countText, decisionsText] = inspection.review.headline;
    setChildren(headline, `${countText} `, h("small", {}, decisionsText));
    notices.hidden = inspection.review.notices.length === 0;
    setChildren(
      notices,
      inspection.review.notices.map((text) => h("p.notice.warning", {}, formatSentence(text))),
    );
    list.render(selectedKey);
    report.render();
    viewer.render();
    renderQuality();
    renderImageView();
  }

  function selectFinding(item, point) {
    selectedKey = item ? getFindingKey(item) : null;
    render();
    curve.showPoint(point);
  }

  function endDrawing(outline) {
    viewer.imageView.tool = probeTool;
    if (!outline) return;
    selectedKey = getFindingKey({ origin: "drawn", outline });
    render();
    list.scrollToRow(selectedKey);
    list.focusRow(selectedKey);
  }

  /** Wait until all that the screen shows is stored, or throw an error that names what is not. */
  async function saveScreen() {
    const [editsSucceeded] = await Promise.all([
      inspection.waitForEdits(),
      ...getFields().map((field) => field.flush()),
    ]);
    const unsaved = getFields().filter((field) => field.isDirty);
    isReportBlocked = unsaved.length > 0 || drawing.isUnfinished;
    if (unsaved.length > 0) {
      unsaved[0].control.focus();
      const labels = new Intl.ListFormat("en-GB").format(unsaved.map((field) => field.label));
      throw new Error(`no report was issued, since ${labels} could not be saved`);
    }
    if (!editsSucceeded) throw new Error("no report was issued, since your last edit could not be saved");
    if (drawing.isUnfinished)
      throw new Error("no report was issued: finish or cancel the outline that you are drawing");
  }

  function retryFailedSaves() {
    getFields().forEach((field) => field.retryFailedSave());
    if (!isReportBlocked || drawing.isUnfinished || getFields().some((field) => field.isDirty)) return;
    isReportBlocked = false;
    clearError(report.element);
  }

  const findingsCard = createCard(
    null,
    h("div.row.spread", {}, headline, drawing.startButton),
    drawing.element,
    detectionLimits,
    list.element,
  );
  const element = h(
    "div.screen",
    {},
    h(
      "div.row.spread",
      {},
      createRow(title, summary.simulated && h("span.chip.simulated", {}, "Simulated")),
      createRow(
        warningsButton,
        createButton("To the report", () => report.element.querySelector("button.primary, a").focus()),
      ),
    ),
    notice && h("p.notice", { role: "status" }, notice),
    notices,
    h("div.columns", {}, viewer.element, h("div.stack.aside", {}, findingsCard, curve.element)),
    h("div.pair.footer-row", {}, quality, report.element),
  );
  inspection.onChange = render;
  viewer.imageView.tool = probeTool;
  render();
  drawing.restoreDraft();
  return { element, getFields, retryFailedSaves };
}

/** The review of inspection `name`. It polls for changes until its element leaves the document. */
export async function createReviewScreen(name) {
  const element = h("div");
  let inspection;
  let screen;
  let isPolling = false;

  async function openAnalysis(notice) {
    const opened = await Inspection.open(name);
    const focusedLabel = screen?.getFields().find((field) => field.control === document.activeElement)?.label;
    screen?.getFields().forEach((field) => field.close());
    inspection = opened;
    inspection.onStale = pollChanges;
    screen = createAnalysisScreen(inspection, notice);
    setChildren(element, screen.element);
    screen
      .getFields()
      .find((field) => field.label === focusedLabel)
      ?.control.focus();
  }

  const flushFields = () => Promise.all(screen.getFields().map((field) => field.flush()));

  async function pollChanges() {
    if (isPolling) return;
    isPolling = true;
    const [{ status }] = await Promise.allSettled([inspection.pollChanges()]);
    if (inspection.isStale) {
      await flushFields();
      // If this fails, the old analysis stays on the screen until the next poll.
      await Promise.allSettled([openAnalysis("This inspection has been analysed again. This is the new result.")]);
    } else if (status === "fulfilled") {
      screen.retryFailedSaves();
    }
    isPolling = false;
  }

  await openAnalysis();
  const listeners = new AbortController();
  const timer = setInterval(
    () => {
      if (element.isConnected) return document.hidden || pollChanges();
      clearInterval(timer);
      listeners.abort();
      flushFields();
    },
    inspection.review.editable ? POLL_INTERVAL_MS : REMOTE_POLL_INTERVAL_MS,
  );
  addEventListener("focus", pollChanges, { signal: listeners.signal });
  document.addEventListener("visibilitychange", () => (document.hidden ? flushFields() : pollChanges()), {
    signal: listeners.signal,
  });
  return { element };
}
