// The temperature curve of one pixel, with that of a defect-free reference pixel.

import { coalesceCalls } from "./api.js";
import { createCard, createSvgElement, formatSentence, h, setChildren } from "./dom.js";

const [WIDTH, HEIGHT] = [400, 150];
const MARGIN = { left: 36, right: 8, top: 18, bottom: 30 };

function computeTicks(low, high) {
  const decade = 10 ** Math.floor(Math.log10((high - low) / 4));
  const step = [1, 2, 5, 10].map((factor) => factor * decade).find((size) => (high - low) / size <= 6);
  const firstIndex = Math.ceil(low / step);
  return Array.from(
    { length: Math.floor(high / step) - firstIndex + 1 },
    (_, index) => +((firstIndex + index) * step).toPrecision(6),
  );
}

function createChart(
  { times_s, phases, unit, timed, titles },
  { probe_curve: probeCurve, reference_curve: referenceCurve },
  markerTime,
) {
  const values = [...probeCurve, ...(referenceCurve ?? [])].filter((value) => value !== null);
  const low = Math.min(0, ...values);
  const high = Math.max(low + 1e-3, ...values);
  const endTime = times_s.at(-1) || 1;
  const toX = (time) => MARGIN.left + ((WIDTH - MARGIN.left - MARGIN.right) * time) / endTime;
  const toY = (value) =>
    HEIGHT - MARGIN.bottom - ((HEIGHT - MARGIN.top - MARGIN.bottom) * (value - low)) / (high - low);
  const createPolyline = (curve, className) =>
    createSvgElement("polyline", {
      class: className,
      points: curve.flatMap((value, index) => (value === null ? [] : [toX(times_s[index]), toY(value)])).join(" "),
    });
  const createLabel = (content, x, y, anchor) =>
    createSvgElement("text", { x, y, "text-anchor": anchor }, `${content}`);
  const [heatingX, coolingX] = [phases.heating, phases.cooling].map((index) => toX(times_s[index] ?? endTime));
  return createSvgElement(
    "svg",
    { class: "chart", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": "Rise over time" },
    createSvgElement("rect", {
      x: heatingX,
      y: toY(high),
      width: Math.max(0, coolingX - heatingX),
      height: toY(low) - toY(high),
    }),
    coolingX - heatingX > 40 && createLabel("heating", (heatingX + coolingX) / 2, toY(low) - 6, "middle"),
    computeTicks(low, high).map((value) => [
      createSvgElement("line", { x1: toX(0), x2: toX(endTime), y1: toY(value), y2: toY(value) }),
      createLabel(value, toX(0) - 5, toY(value) + 3, "end"),
    ]),
    computeTicks(0, endTime).map((time) => createLabel(time, toX(time), toY(low) + 14, "middle")),
    createLabel(`${titles.difference} (${unit})`, 0, 10, "start"),
    createLabel(timed ? "Time (s)" : "Frame", toX(endTime), HEIGHT - 3, "end"),
    referenceCurve && createPolyline(referenceCurve, "reference"),
    createPolyline(probeCurve, "probe"),
    markerTime !== null &&
      createSvgElement("line", {
        class: "time-marker",
        x1: toX(markerTime),
        x2: toX(markerTime),
        y1: toY(low),
        y2: toY(high),
      }),
  );
}

/** `onPins` receives the pins of the probed point and its reference pixel. */
export function createCurvePanel(inspection, onPins) {
  const body = h(
    "div",
    {},
    h("p.muted", {}, "Click anywhere on the painting to see how that point warmed and cooled."),
  );
  const [rowCount, columnCount] = inspection.shape;
  let chartData = null;
  let markerTime = null;

  function renderChart() {
    if (!chartData) return;
    const { reference_curve: referenceCurve, is_visible } = chartData.curves;
    const legend = [
      h("span.key.probe", {}, "This point"),
      referenceCurve ? h("span.key.reference", {}, "Sound neighbour") : "No sound paint to compare with.",
    ];
    const warning = !is_visible && h("p.notice.warning", {}, "This point could not be seen, so its curve may mislead.");
    setChildren(
      body,
      createChart(chartData.playback, chartData.curves, markerTime),
      h("div.row.muted", {}, legend),
      warning,
    );
  }

  const showPoint = coalesceCalls(async (point) => {
    const pins = [{ point, className: "dot.probe" }];
    onPins(pins);
    if (!chartData) setChildren(body, h("p.muted", {}, "Opening the recording…"));
    try {
      const playback = await inspection.getPlayback();
      const toPixelIndex = (fraction, size) => Math.min(size - 1, Math.floor(fraction * size));
      chartData = {
        playback,
        curves: await inspection.fetchResource(
          `curve/${toPixelIndex(point[1], rowCount)}/${toPixelIndex(point[0], columnCount)}`,
        ),
      };
    } catch (error) {
      chartData = null;
      return setChildren(body, h("p.notice.warning", {}, formatSentence(error.message)));
    }
    const referencePixel = chartData.curves.reference_pixel;
    if (referencePixel)
      onPins([
        ...pins,
        {
          point: [(referencePixel[1] + 0.5) / columnCount, (referencePixel[0] + 0.5) / rowCount],
          className: "dot.reference",
        },
      ]);
    renderChart();
  });

  return {
    element: createCard("Curve at a point", body),
    showPoint,
    setMarkerTime(time) {
      markerTime = time;
      renderChart();
    },
  };
}
