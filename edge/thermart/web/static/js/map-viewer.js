// The background image with a selectable overlay: defects, depth slices, components or recorded frames.

import { coalesceCalls, toJpegUri } from "./api.js";
import { catchErrors, createButton, createRow, h, setChildren } from "./dom.js";
import { createColorScale, createDefectScale, createHatchLegend, createStructureLegend, ImageView } from "./image-view.js";

const MODE_LABELS = {
  findings: "Findings",
  slices: "Slices",
  contrast: "Contrast",
  components: "Components",
  time: "Over time",
};

export function createMapViewer(inspection, onTime) {
  const imageView = new ImageView("The painting. Arrow keys move the cursor and Enter picks a point.");
  imageView.shape = inspection.shape;
  const [background, overlay, hatching] = [imageView.addLayer(), imageView.addLayer(), imageView.addLayer()];
  hatching.src = inspection.layers.hatching;
  const createSlider = (attributes) => h("input", { type: "range", min: 0, ...attributes });
  const opacity = createSlider({ max: 1, step: 0.05, oninput: () => setOpacity(opacity.value) });
  const opacities = { findings: 0.7, slices: 1, contrast: 1, components: 1, time: 1 };
  const [scale, scaleBar, options] = [h("div"), h("div.ruler"), h("div.options")];
  const hatchLegend = createHatchLegend(
    inspection.review.summary.settings.region && "Outside the region, or could not see",
  );
  const structureLegend = createStructureLegend();
  const depthSlider = createSlider({
    max: inspection.review.slice_labels.length - 1,
    value: 0,
    "aria-label": "Depth",
    oninput: catchErrors(showSlice),
  });
  const depthLabel = h("output");
  let mode = null;
  let shownLayers = null;

  function setOpacity(value) {
    overlay.style.opacity = opacity.value = opacities[mode] = value;
  }

  function showHatching(isShown) {
    hatching.hidden = hatchLegend.hidden = !isShown;
  }

  function showOverlay(image, legend) {
    overlay.src = image;
    setChildren(scale, legend);
  }

  const loadOverlay = coalesceCalls(async (resource, title) => {
    const requestedMode = mode;
    const map = await inspection.fetchResource(resource);
    if (mode === requestedMode) showOverlay(map.image, createColorScale(map.legend, title));
  });

  function renderDepthLabel() {
    depthLabel.textContent = depthSlider.ariaValueText = inspection.review.slice_labels[depthSlider.valueAsNumber] ?? "";
  }

  function showSlice() {
    renderDepthLabel();
    return loadOverlay(`map/slices/${depthSlider.value}`, "A gap is red at its own depth");
  }

  function showComponents() {
    const { methods } = inspection.review;
    const method = h(
      "select",
      {},
      Object.keys(methods).map((key) => h("option", { value: key }, methods[key].label)),
    );
    const componentButtons = h("div.segments", { role: "group", "aria-label": "Component" });
    const selectComponent = (index) => {
      [...componentButtons.children].forEach((button, buttonIndex) => (button.ariaPressed = buttonIndex === index));
      return loadOverlay(`map/${encodeURIComponent(method.value)}/${index}`, `Component ${index + 1}`);
    };
    const renderComponentButtons = () => {
      setChildren(
        componentButtons,
        Array.from({ length: methods[method.value].map_count }, (_, buttonIndex) =>
          createButton(`${buttonIndex + 1}`, () => selectComponent(buttonIndex)),
        ),
      );
      return selectComponent(0);
    };
    method.addEventListener("change", catchErrors(renderComponentButtons));
    setChildren(options, h("label.inline", {}, "Method", method), componentButtons);
    return renderComponentButtons();
  }

  async function showPlayback() {
    setChildren(options, h("p.muted", {}, "Opening the recording…"));
    const playback = await inspection.getPlayback().finally(() => mode === "time" && setChildren(options));
    if (mode !== "time") return;
    const { times_s, phases, timed, titles } = playback;
    const timeSlider = createSlider({ max: times_s.length - 1, value: playback.initial_index, "aria-label": "Time" });
    const label = h("output");
    let quantity = playback.initial_quantity;
    const quantityButtons = Object.entries({ difference: "Difference", recorded: "As recorded" }).map(([key, text]) => {
      const selectQuantity = () => {
        quantity = key;
        return showFrame();
      };
      return createButton(text, selectQuantity, "", { "data-quantity": key });
    });
    const showFrame = () => {
      const index = timeSlider.valueAsNumber;
      const heatingLabel = phases.kind === "pulses" ? "pulsing" : "heating";
      const phase = index >= phases.cooling ? "cooling" : index >= phases.heating ? heatingLabel : "at rest";
      const timeText = timed ? `${+times_s[index].toPrecision(4)} s` : `Frame ${times_s[index] + 1}`;
      setChildren(label, phases.kind === "none" ? timeText : `${timeText}, ${phase}`);
      for (const button of quantityButtons) button.ariaPressed = button.dataset.quantity === quantity;
      showHatching(quantity !== "recorded");
      onTime(times_s[index]);
      return loadOverlay(`frame/${quantity}/${index}`, titles[quantity]);
    };
    timeSlider.addEventListener("input", catchErrors(showFrame));
    setChildren(
      options,
      h("div.segments", { role: "group", "aria-label": "Values" }, quantityButtons),
      h("label.time", {}, "Time", timeSlider, label),
    );
    return showFrame();
  }

  const modeHandlers = {
    findings: () =>
      showOverlay(inspection.layers.defect_overlay.image, createDefectScale(inspection.layers.defect_overlay.legend)),
    slices() {
      setChildren(options, h("label.time.depth", {}, "Depth", depthSlider, depthLabel));
      return showSlice();
    },
    contrast() {
      setChildren(options, h("p.muted", {}, inspection.review.contrast_caption));
      return loadOverlay("map/contrast/0", "Contrast");
    },
    components: showComponents,
    time: showPlayback,
  };
  // Results of earlier releases have no slices.
  const omittedMode = inspection.review.slice_labels.length > 0 ? "contrast" : "slices";
  const tabs = Object.entries(MODE_LABELS)
    .filter(([key]) => key !== omittedMode)
    .map(([key, name]) => createButton(name, () => setMode(key), "", { "data-mode": key }));

  function setMode(newMode) {
    mode = newMode;
    for (const tab of tabs) tab.ariaPressed = tab.dataset.mode === mode;
    overlay.removeAttribute("src");
    setChildren(options);
    setChildren(scale);
    showHatching(true);
    onTime(null);
    setOpacity(opacities[mode]);
    return modeHandlers[mode]();
  }

  setMode("findings");
  new ResizeObserver(renderScaleBar).observe(imageView.canvas);

  function renderScaleBar() {
    const [text, fraction] = inspection.review.scale_bar;
    setChildren(scaleBar, h("i", { style: { width: `${fraction * imageView.canvas.clientWidth}px` } }), text);
  }

  const modeSelector = h("div.segments", { role: "group", "aria-label": "Map" }, tabs);
  return {
    imageView,
    render() {
      if (shownLayers !== inspection.layers) background.src = toJpegUri(inspection.layers.background);
      shownLayers = inspection.layers;
      structureLegend.hidden = inspection.review.items.every((item) => item.kind === "detachment");
      renderDepthLabel();
      renderScaleBar();
    },
    element: h(
      "figure.stack",
      {},
      h(
        "div.row.spread",
        {},
        modeSelector,
        createRow(h("label.inline", {}, "Opacity", opacity), imageView.createZoomButtons()),
      ),
      options,
      imageView.element,
      h("figcaption", {}, scaleBar, scale, structureLegend, hatchLegend),
    ),
  };
}
