// The live infrared view.

import { h, setChildren } from "./dom.js";
import { createColorScale, ImageView, toCssPosition } from "./image-view.js";
import { createImageLoader, isRunning } from "./station.js";

const MAX_FRAME_AGE_S = 5;

export function createCameraView(onFrame = () => {}) {
  const imageView = new ImageView("Live infrared view");
  const frameLayer = imageView.addLayer();
  const caption = h("figcaption");
  const staleNotice = h("p.stale", { hidden: true }, "No picture from the camera");
  const fetchFrame = createImageLoader("frame", (frame) => {
    imageView.shape = frame.shape;
    frameLayer.src = frame.image;
    setChildren(caption, createColorScale(frame.legend, frame.legend.unit === "°C" ? "Temperature" : "Signal"));
    onFrame(frame);
  });
  const hotSpotPin = imageView.canvas.appendChild(h("span.pin.hot-spot", { hidden: true }, "▾ Warmest"));
  imageView.element.append(staleNotice);
  return {
    imageView,
    element: h("figure.live", {}, imageView.element, caption),
    update(live) {
      const isFrameExpected = !live.connection_error && live.state.state !== "analysing";
      staleNotice.hidden = !isFrameExpected || (live.frame_age_s ?? Infinity) < MAX_FRAME_AGE_S;
      const { warm_spot, shape, not_ready, refusal, faults } = live.state;
      const isRelevant = faults.length > 0 ? faults.some(({ code }) => code === "lamp_stuck") : not_ready || refusal;
      hotSpotPin.hidden = !(warm_spot && shape && isRelevant) || isRunning(live.state);
      if (!hotSpotPin.hidden)
        Object.assign(hotSpotPin.style, toCssPosition([warm_spot[1] / shape[1], warm_spot[0] / shape[0]]));
      fetchFrame(live);
    },
  };
}
