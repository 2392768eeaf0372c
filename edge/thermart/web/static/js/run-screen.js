// The run screen: phase, temperature rise against its limit, and the live defect map.

import { createCameraView } from "./camera-view.js";
import { createCard, createQualityList, formatSentence, h, renderIfChanged, setChildren } from "./dom.js";
import { createDefectScale, createHatchLegend, createStructureLegend, ImageView } from "./image-view.js";
import { createImageLoader, formatDuration, getLampStatus, PHASE_LABELS } from "./station.js";

const RUN_PHASES = ["baseline", "heating", "cooling", "analysing"];

const createReading = (label, value, ...children) =>
  h("div.reading", {}, h("span", {}, label), h("strong", {}, value), children);

function createRiseReading({ rise_k, peak_celsius, limits, run, unit }) {
  if (rise_k === null) return createReading("Temperature rise", unit === "kelvin" ? "–" : "Not monitored");
  const toPercent = (kelvin) => `${Math.min(100, Math.max(0, (100 * kelvin) / limits.max_rise_k))}%`;
  const target = run?.target_rise_k;
  const meter = { role: "meter", "aria-label": "Rise", "aria-valuenow": rise_k, "aria-valuemax": limits.max_rise_k };
  return createReading(
    "Temperature rise",
    `${Math.max(0, rise_k).toFixed(1)} K`,
    h(
      "div.meter",
      meter,
      h("i", { style: { width: toPercent(rise_k) } }),
      target && h("b", { style: { left: toPercent(target) } }),
    ),
    h(
      "small",
      {},
      target && `Aim ${target} K, `,
      `${target ? "limit" : "Limit"} ${limits.max_rise_k} K. `,
      peak_celsius !== null && `Warmest ${peak_celsius.toFixed(1)} °C, limit ${limits.max_celsius} °C.`,
    ),
  );
}

function createReadings(live) {
  const { state } = live;
  const remainingTime =
    state.state === "analysing"
      ? `about ${formatDuration(state.run?.analysis_left_s ?? 0)}`
      : formatDuration(state.run?.phase_left_s ?? 0);
  const lampTime = `${Math.round(state.run?.lamp_s ?? 0)} s used, limit ${state.limits.max_lamp_s} s`;
  return [
    createReading(state.state === "heating" ? "Heating ends within" : "Time left in phase", remainingTime),
    createReading("Lamps", getLampStatus(live).shortLabel, h("small", {}, lampTime)),
    createRiseReading(state),
  ];
}

export function createRunScreen() {
  const camera = createCameraView();
  const imageView = new ImageView("Defect map so far");
  const [mapLayer, hatching] = [imageView.addLayer(), imageView.addLayer()];
  const placeholder = imageView.element.appendChild(
    h("p.placeholder", {}, "The map begins to form early in the cooling."),
  );
  const caption = h("figcaption");
  const verdict = h("p", {}, "Judged once the cooling has begun.");
  const quality = h("div", {}, h("p.muted", {}, "Remarks follow with the map."));
  const [title, steps, gauges, events] = [h("h1"), h("ol.steps"), h("div"), h("ul.quality")];
  const fetchMap = createImageLoader("defects", (defects) => {
    placeholder.remove();
    mapLayer.src = defects.image;
    hatching.src = defects.hatching;
    const structures = defects.structure_outlines.map((points) => ({ points, className: "structure" }));
    imageView.drawShapes([...structures, ...defects.outlines.map((points) => ({ points }))]);
    const structureLegend = structures.length > 0 && createStructureLegend();
    setChildren(caption, createDefectScale(defects.legend), structureLegend, createHatchLegend());
    setChildren(verdict, defects.verdict);
    setChildren(quality, createQualityList(defects.quality) || h("p.muted", {}, "There is nothing to remark."));
  });
  return {
    element: h(
      "div.screen",
      {},
      h("div.row.spread", {}, title, steps),
      h("div.readings.live", {}, gauges, h("div.reading", {}, h("span", {}, "Verdict so far"), verdict)),
      h("div.pair", {}, camera.element, h("figure.live", {}, imageView.element, caption)),
      h("div.pair", {}, createCard("What has happened", events), createCard("Quality so far", quality)),
    ),
    update(live) {
      const { state, run, shape } = live.state;
      if (shape) imageView.shape = shape;
      renderIfChanged(title, run?.setup.object, () => run?.setup.object || "Unnamed object");
      renderIfChanged(steps, state, () =>
        RUN_PHASES.map((step) => h("li", { "aria-current": step === state && "step" }, PHASE_LABELS[step])),
      );
      renderIfChanged(events, run?.events ?? [], () =>
        (run?.events ?? [])
          .slice(-6)
          .map((event) => h("li", {}, `${formatDuration(event.time_s)} ${formatSentence(event.text)}`)),
      );
      setChildren(gauges, createReadings(live));
      camera.update(live);
      fetchMap(live);
    },
  };
}
