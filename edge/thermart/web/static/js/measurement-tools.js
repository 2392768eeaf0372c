// Tools on the live view that select the region of interest and measure the scale.

import { createButton, createField, createRow, formatSentence, getErrorMessage, h, setChildren } from "./dom.js";
import { formatNumber, parseNumber } from "./numbers.js";

const MIN_SIZE_PX = 16;

const getRectangleCorners = ([x0, y0], [x1, y1]) => [
  [x0, y0],
  [x1, y0],
  [x1, y1],
  [x0, y1],
];

/** Convert `region`, in pixels, to a shape for `ImageView.drawShapes`. */
export function createRegionShape({ top, left, height, width }, [rowCount, columnCount]) {
  const points = getRectangleCorners(
    [left / columnCount, top / rowCount],
    [(left + width) / columnCount, (top + height) / rowCount],
  );
  return { points, className: "region" };
}

export const createNumberInput = () => h("input", { inputmode: "decimal", autocomplete: "off", maxlength: 20 });

export const WIDTH_LABEL = "Width of the view (mm)";

/** Convert the typed width of `columnCount` pixels to a pitch in mm, or null if `text` is blank. */
export function parsePitchMm(text, columnCount) {
  const widthMm = parseNumber(text, { label: "the width of the view", unit: "mm", min: 5, max: 20000 });
  return widthMm && widthMm / columnCount;
}

/**
 * Create the input for the view's width in mm, which is easier to measure than the pitch. Reading `pitchMm`
 * throws if the text is invalid. `showError` displays that error under the field, or clears it.
 */
export function createWidthField(getShape) {
  const input = createNumberInput();
  const message = h("small.error", { role: "status" });
  let assigned = { text: "", pitchMm: null };

  function showError() {
    const error = getErrorMessage(() => parsePitchMm(input.value, getShape()[1]));
    input.ariaInvalid = Boolean(error);
    setChildren(message, formatSentence(error));
  }

  input.addEventListener("change", showError);
  input.addEventListener("input", () => input.ariaInvalid === "true" && showError());
  return {
    input,
    showError,
    element: h("div", {}, createField(WIDTH_LABEL, input), message),
    get pitchMm() {
      // The text is rounded, so while it is unchanged it stands for the exact assigned pitch.
      return input.value === assigned.text ? assigned.pitchMm : parsePitchMm(input.value, getShape()[1]);
    },
    set pitchMm(pitchMm) {
      assigned = { text: formatNumber(pitchMm * getShape()[1]), pitchMm: pitchMm || null };
      input.value = assigned.text;
      input.ariaInvalid = false;
      setChildren(message);
    },
  };
}

export function createMeasurementTools(imageView, getShape, widthField, onChange) {
  let region = null;
  let ruler = null;
  let activeToolButton = null;
  const hint = h("div.row", { role: "status" });
  const wholeViewButton = createButton("Whole view", clearRegion, "", { hidden: true });

  function renderShapes(shapes = [], points = []) {
    const storedShapes = [region && createRegionShape(region, getShape()), ruler && { points: ruler, open: true }];
    imageView.drawShapes(
      [...storedShapes, ...shapes].filter(Boolean),
      points.map((point) => ({ point, className: "dot" })),
    );
  }

  function endTool() {
    imageView.tool = null;
    setChildren(hint);
    renderShapes();
    activeToolButton?.focus();
  }

  function pickTwoPoints(prompt, createPreview, onDone) {
    let firstPoint = null;
    setChildren(hint, h("p.hint", {}, prompt), createButton("Cancel", endTool));
    imageView.tool = {
      dragMode: "endpoints",
      onCancel: endTool,
      onPreview: (point) => renderShapes([createPreview(firstPoint, point)]),
      onPick(point) {
        if (!firstPoint) return renderShapes([], [(firstPoint = point)]);
        endTool();
        onDone(firstPoint, point);
      },
    };
    imageView.element.focus();
  }

  function setRegion(newRegion) {
    region = newRegion;
    wholeViewButton.hidden = !region;
    renderShapes();
    onChange();
  }

  function clearRegion() {
    setRegion(null);
    regionButton.focus();
  }

  function applyRegion(a, b) {
    const [rowCount, columnCount] = getShape();
    const getPixelRange = (axis, size) =>
      [a[axis], b[axis]].sort((p, q) => p - q).map((fraction) => Math.round(fraction * size));
    const [[left, right], [top, bottom]] = [getPixelRange(0, columnCount), getPixelRange(1, rowCount)];
    if (Math.min(right - left, bottom - top) < MIN_SIZE_PX) return promptForRegion("That is too small. ");
    setRegion({ top, left, height: bottom - top, width: right - left });
  }

  function applyRuler(a, b) {
    const distancePx = Math.hypot((b[0] - a[0]) * getShape()[1], (b[1] - a[1]) * getShape()[0]);
    if (distancePx < MIN_SIZE_PX) return promptForRuler("Those are too close together. ");
    const distanceInput = createNumberInput();
    const message = h("small.error");
    distanceInput.addEventListener("input", () => {
      // An invalid distance clears the width, which would otherwise keep that of a prefix of the text.
      widthField.pitchMm = null;
      const error = getErrorMessage(() => {
        widthField.input.value = formatNumber(
          (parseNumber(distanceInput.value, { label: "the distance", unit: "mm" }) / distancePx) * getShape()[1],
        );
      });
      setChildren(message, formatSentence(error));
      widthField.showError();
      onChange();
    });
    ruler = [a, b];
    renderShapes();
    setChildren(hint, createField("Distance between the two points (mm)", distanceInput), message);
    distanceInput.focus();
  }

  const promptForRegion = (errorPrefix = "") =>
    pickTwoPoints(
      `${errorPrefix}Click two opposite corners of the region.`,
      (a, b) => ({ points: getRectangleCorners(a, b) }),
      applyRegion,
    );
  const promptForRuler = (errorPrefix = "") =>
    pickTwoPoints(
      `${errorPrefix}Click two points whose distance you know.`,
      (a, b) => ({ points: [a, b] }),
      applyRuler,
    );

  const createToolButton = (label, start) =>
    createButton(label, (event) => {
      activeToolButton = event.currentTarget;
      start();
    });
  const regionButton = createToolButton("Mark a region", promptForRegion);

  return {
    hint,
    buttons: createRow(regionButton, wholeViewButton, createToolButton("Measure the scale", promptForRuler)),
    get region() {
      return region;
    },
    set region(newRegion) {
      setRegion(newRegion);
    },
  };
}
