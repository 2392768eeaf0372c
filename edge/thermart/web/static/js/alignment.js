// Aligning a photograph by clicking matching points on it and on the infrared view.

import { postJson, toJpegUri } from "./api.js";
import { catchErrors, createButton, createRow, formatSentence, h, setChildren } from "./dom.js";
import { ImageView } from "./image-view.js";

const MIN_PAIR_COUNT = 4;
const INSTRUCTIONS =
  "Choose places far apart that show in both pictures, such as corners. A painting at rest shows " +
  "little in infrared; after the inspection it shows much more, and you can align the photograph then.";

/**
 * Create a button that prompts for a photograph and replaces `getScreen()` with the alignment screen.
 * `getView()` returns the infrared {image, shape}; `onAligned` receives the warped JPEG in base64.
 */
export function createPhotoButton(label, getScreen, getView, onAligned) {
  const input = h("input", { type: "file", accept: "image/*,.tif,.tiff", hidden: true });
  const openAlignment = async () => {
    const [file] = input.files;
    if (!file) return;
    const upload = postJson("photo", file).finally(() => (input.value = ""));
    const alignmentScreen = await createAlignmentScreen(await upload, getView(), async (photo) => {
      if (photo) await onAligned(photo);
      alignmentScreen.replaceWith(getScreen());
      openButton.focus();
    });
    getScreen().replaceWith(alignmentScreen);
    alignmentScreen.querySelector(".image-view").focus({ preventScroll: true });
    scrollTo(0, 0);
  };
  input.addEventListener("change", catchErrors(openAlignment));
  const openButton = createButton(label, () => input.click());
  return h("span", {}, openButton, input);
}

async function createAlignmentScreen(photo, view, onFinish) {
  if (!view) throw new Error("there is no infrared picture to align with yet");
  const imageViews = [new ImageView("Photograph"), new ImageView("Infrared view")];
  const points = [[], []];
  const clickOrder = [];
  const image = Object.assign(imageViews[0].addLayer(), { src: toJpegUri(photo) });
  await image.decode();
  imageViews[0].shape = [image.naturalHeight, image.naturalWidth];
  imageViews[1].shape = view.shape;
  imageViews[1].addLayer().src = view.image;
  const preview = imageViews[1].addLayer();
  preview.style.opacity = 0.5;
  let alignedPhoto = null;
  let latestRequestId = 0;

  const hint = h("p.hint", { role: "status" });
  const useButton = createButton("Use this photograph", () => onFinish(alignedPhoto), "primary");
  const undoButton = createButton("Undo last point", () => {
    const viewIndex = clickOrder.pop();
    points[viewIndex].pop();
    if (clickOrder.length === 0) imageViews[viewIndex].element.focus();
    return updateAlignment();
  });

  async function updateAlignment() {
    const requestId = ++latestRequestId;
    const [photoPoints, viewPoints] = points;
    const pairCount = Math.min(photoPoints.length, viewPoints.length);
    imageViews.forEach((imageView, viewIndex) =>
      imageView.drawShapes(
        [],
        points[viewIndex].map((point, index) => ({ point, text: `${index + 1}`, className: "point" })),
      ),
    );
    preview.removeAttribute("src");
    useButton.disabled = true;
    undoButton.disabled = clickOrder.length === 0;
    if (photoPoints.length !== viewPoints.length) {
      const target = photoPoints.length > pairCount ? "in the infrared view" : "on the photograph";
      return setChildren(hint, `Now click point ${pairCount + 1} ${target}.`);
    }
    if (pairCount < MIN_PAIR_COUNT)
      return setChildren(hint, `Click point ${pairCount + 1} of ${MIN_PAIR_COUNT} on the photograph.`);
    const request = { photo, photo_points: photoPoints, view_points: viewPoints, shape: view.shape };
    const response = await postJson("align", request).catch((error) => error);
    if (requestId !== latestRequestId) return;
    if (response instanceof Error) return setChildren(hint, formatSentence(response.message));
    alignedPhoto = response;
    preview.src = toJpegUri(alignedPhoto);
    useButton.disabled = false;
    setChildren(hint, "Check that the photograph lies true on the infrared view. More points improve the fit.");
  }

  imageViews.forEach((imageView, viewIndex) => {
    imageView.tool = {
      onCancel: viewIndex === 0 && (() => onFinish(null)),
      onPick(point) {
        points[viewIndex].push(point);
        clickOrder.push(viewIndex);
        updateAlignment();
      },
    };
  });
  updateAlignment();
  const createPane = (imageView, title) =>
    h("figure", {}, h("div.row.spread", {}, h("h2", {}, title), imageView.createZoomButtons()), imageView.element);
  return h(
    "div.screen",
    {},
    h("h1", {}, "Align the photograph"),
    h("p.muted", {}, INSTRUCTIONS),
    h(
      "div.row.spread",
      {},
      hint,
      createRow(
        undoButton,
        createButton("Cancel", () => onFinish(null)),
        useButton,
      ),
    ),
    h("div.pair", {}, createPane(imageViews[0], "Photograph"), createPane(imageViews[1], "Infrared view")),
  );
}
