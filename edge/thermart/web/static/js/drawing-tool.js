// Drawing the outline of a new finding on the painting.

import { createButton, createSingleClickButton, h, setChildren } from "./dom.js";
import { readDraft, writeDraft } from "./drafts.js";

const MAX_POINT_COUNT = 2000;
const MAX_SHOWN_CORNER_COUNT = 30;

/** `onChange()` is called after each change of the outline. `onEnd(outline)` receives the saved one, or null. */
export function createDrawingTool(inspection, imageView, onChange, onEnd) {
  const draftKey = `${inspection.review.source_key} outline`;
  let points = null;
  const startButton = createSingleClickButton("Draw a finding", () => {
    startDrawing([]);
    imageView.element.focus();
  });
  const finishButton = createSingleClickButton("Finish the outline", saveOutline, "primary");
  const cancelButton = createButton("Cancel", () => endDrawing(null));
  const element = h("div.row", { role: "status" });
  startButton.hidden = !inspection.review.editable;

  function setPoints(newPoints) {
    points = newPoints;
    writeDraft(draftKey, points);
    finishButton.disabled = !(points?.length >= 3);
    onChange();
  }

  function addPoint(point) {
    const rounded = point.map((fraction) => +fraction.toFixed(4));
    if (`${rounded}` === `${points.at(-1)}`) return;
    const retainedPoints = points.length < MAX_POINT_COUNT ? points : points.filter((_, index) => index % 2 === 0);
    setPoints([...retainedPoints, rounded]);
  }

  function startDrawing(initialPoints) {
    startButton.hidden = true;
    const hint = h("p.hint", {}, "Click its corners on the painting, or trace around it. Escape cancels.");
    setChildren(element, hint, finishButton, cancelButton);
    imageView.tool = { dragMode: "path", onPick: addPoint, onCancel: () => cancelButton.click() };
    setPoints(initialPoints);
  }

  function endDrawing(outline) {
    setPoints(null);
    setChildren(element);
    startButton.hidden = false;
    startButton.focus();
    onEnd(outline);
  }

  async function saveOutline() {
    const outline = points;
    await inspection.applyEdit({
      type: "add_finding",
      finding: { outline, drawn: true },
      decision: "accepted",
      note: "",
    });
    endDrawing(outline);
  }

  return {
    element,
    startButton,
    get isUnfinished() {
      return points?.length > 0;
    },
    getShapes: () => (points ? [{ points, className: "selected" }] : []),
    getPins: () =>
      (points?.length < MAX_SHOWN_CORNER_COUNT ? points : []).map((point) => ({ point, className: "dot" })),
    restoreDraft() {
      const draft = inspection.review.editable && readDraft(draftKey);
      if (draft) startDrawing(draft);
    },
  };
}
