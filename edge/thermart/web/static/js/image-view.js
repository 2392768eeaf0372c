// Image layers with outlines and pins, on which points are picked by pointer or keyboard.
// Points are [x, y] in fractions of the image's width and height.

import { createSvgElement, h, setChildren } from "./dom.js";

const ARROW_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const MIN_DRAG_PX = 6;
const MAX_ZOOM = 8;

const clamp = (value, low = 0, high = 1) => Math.min(high, Math.max(low, value));
export const toCssPosition = ([x, y]) => ({ left: `${x * 100}%`, top: `${y * 100}%` });

export class ImageView {
  #cursor = [0.5, 0.5];
  #crosshair = h("span.crosshair");
  #imageLayers = h("div.layer");
  #shapes = createSvgElement("svg", { class: "layer", viewBox: "0 0 1 1", preserveAspectRatio: "none" });
  #pins = h("div.layer");
  #tool = null;
  #drag = null;
  #zoom = 1;

  #handleEscape = (event) => {
    if (event.key !== "Escape" || !this.element.isConnected) return;
    this.#drag = null;
    this.#tool.onCancel();
  };

  constructor(label) {
    this.canvas = h("div.canvas", {}, this.#imageLayers, this.#shapes, this.#pins, this.#crosshair);
    this.element = h("div.image-view", { role: "img", "aria-label": label }, this.canvas);
    this.canvas.addEventListener("pointerdown", (event) => this.#handlePointerDown(event));
    this.canvas.addEventListener("pointermove", (event) => this.#handlePointerMove(event));
    this.canvas.addEventListener("pointerup", (event) => this.#handlePointerUp(event));
    this.canvas.addEventListener("pointercancel", () => (this.#drag = null));
    this.element.addEventListener("keydown", (event) => this.#handleKeyDown(event));
    Object.assign(this.#crosshair.style, toCssPosition(this.#cursor));
  }

  set shape([height, width]) {
    this.element.style.setProperty("--aspect", width / height);
  }

  /**
   * `tool.onPick(point)` receives each click and, by `tool.dragMode`, a drag's "endpoints" or "path".
   * `tool.onCancel()` is called on Escape, whichever element has the focus.
   */
  set tool(tool) {
    this.#tool = tool;
    if (tool?.onCancel) addEventListener("keydown", this.#handleEscape);
    else removeEventListener("keydown", this.#handleEscape);
    this.element.role = tool ? "application" : "img";
    this.element.dataset.tool = tool ? (tool.dragMode ?? "click") : "";
    if (tool) this.element.tabIndex = 0;
    else this.element.removeAttribute("tabindex");
  }

  /** Add an image above the others. It is invisible until it has a `src`. */
  addLayer() {
    return this.#imageLayers.appendChild(h("img.layer", { alt: "", draggable: "false" }));
  }

  /** shapes: {points, className, open}; pins: {point, text, className}. */
  drawShapes(shapes = [], pins = []) {
    const createShapeElement = ({ points, open }, className) =>
      createSvgElement(open ? "polyline" : "polygon", { points: points.join(" "), class: className });
    setChildren(
      this.#shapes,
      shapes.map((shape) => [createShapeElement(shape, "halo"), createShapeElement(shape, shape.className)]),
    );
    setChildren(
      this.#pins,
      pins.map(({ point, text, className }) => h(`span.pin.${className}`, { style: toCssPosition(point) }, text)),
    );
  }

  createZoomButtons() {
    const createZoomButton = (text, label, factor) =>
      h("button", { type: "button", "aria-label": label, onclick: () => this.#scaleZoom(factor) }, text);
    return h("div.zoom", {}, createZoomButton("−", "Zoom out", 0.5), createZoomButton("+", "Zoom in", 2));
  }

  #scaleZoom(factor) {
    this.#zoom = clamp(this.#zoom * factor, 1, MAX_ZOOM);
    this.canvas.style.width = this.canvas.style.height = `${this.#zoom * 100}%`;
    this.#scrollToCursor();
  }

  #scrollToCursor() {
    const { element, canvas: sheet } = this;
    element.scrollLeft = this.#cursor[0] * sheet.clientWidth - element.clientWidth / 2;
    element.scrollTop = this.#cursor[1] * sheet.clientHeight - element.clientHeight / 2;
  }

  #getEventPoint({ clientX, clientY }) {
    const box = this.canvas.getBoundingClientRect();
    return [clamp((clientX - box.left) / box.width), clamp((clientY - box.top) / box.height)];
  }

  #pickPoint(point) {
    this.#cursor = point;
    Object.assign(this.#crosshair.style, toCssPosition(point));
    this.#tool?.onPick(point);
  }

  #handlePointerDown(event) {
    if (!this.#tool || event.button !== 0) return;
    this.#drag = { lastEvent: event, hasMoved: false };
    this.canvas.setPointerCapture(event.pointerId);
  }

  #handlePointerMove(event) {
    const drag = this.#drag;
    if (!drag || !this.#tool?.dragMode) return;
    if (Math.hypot(event.clientX - drag.lastEvent.clientX, event.clientY - drag.lastEvent.clientY) < MIN_DRAG_PX)
      return;
    if (!drag.hasMoved) this.#pickPoint(this.#getEventPoint(drag.lastEvent));
    if (this.#tool?.dragMode === "path") this.#pickPoint(this.#getEventPoint(event));
    else this.#tool?.onPreview?.(this.#getEventPoint(event));
    this.#drag = { lastEvent: event, hasMoved: true };
  }

  #handlePointerUp(event) {
    if (this.#drag) this.#pickPoint(this.#getEventPoint(event));
    this.#drag = null;
  }

  #handleKeyDown(event) {
    if (event.key in ARROW_DIRECTIONS) {
      const step = (event.shiftKey ? 0.002 : 0.02) / this.#zoom;
      this.#cursor = this.#cursor.map((value, axis) => clamp(value + ARROW_DIRECTIONS[event.key][axis] * step));
      Object.assign(this.#crosshair.style, toCssPosition(this.#cursor));
      this.#scrollToCursor();
    } else if (event.key === "Enter" || event.key === " ") {
      this.#pickPoint(this.#cursor);
    } else {
      return;
    }
    event.preventDefault();
  }
}

/** Create a colour scale. `limitLabels` are shown beside its `low` and `high` values. */
export function createColorScale({ gradient, low, high, unit }, title, limitLabels = ["", ""]) {
  const decimalCount = clamp(1 - Math.floor(Math.log10(high - low) + 1e-6), 0, 8);
  const createLimitLabel = (value, label) =>
    h("span", {}, label ? `${+value.toFixed(2)} ${label}` : value.toFixed(decimalCount));
  return h(
    "div.scale",
    {},
    h("span.title", {}, unit ? `${title} (${unit})` : title),
    createLimitLabel(low, limitLabels[0]),
    h("i", { style: { background: gradient } }),
    createLimitLabel(high, limitLabels[1]),
  );
}

export const createDefectScale = (legend) => createColorScale(legend, "Defect map", ["sound", "likely damaged"]);

export const createStructureLegend = () => h("div.scale", {}, h("i.structure"), "Structure, not a detachment");

export const createHatchLegend = (text) => h("div.scale", {}, h("i.hatch"), text || "Could not see");
