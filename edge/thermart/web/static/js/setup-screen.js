// The set-up screen: the live view, and the form for the next run.

import { createPhotoButton } from "./alignment.js";
import { coalesceCalls, getJson, postJson, toJpegUri } from "./api.js";
import { createCameraView } from "./camera-view.js";
import {
  clearError,
  createButton,
  createCard,
  createField,
  createRow,
  formatSentence,
  getErrorMessage,
  h,
  renderIfChanged,
} from "./dom.js";
import { createMeasurementTools, createWidthField } from "./measurement-tools.js";
import { createObjectFields } from "./object-fields.js";
import { pendingSetup } from "./pending-setup.js";
import { createLastRunNotice, createReadinessNotices } from "./setup-notices.js";

const SUPPORT_LABELS = { "": "Infer from the recording", panel: "Panel", canvas: "Canvas", wall: "Wall" };

const isEqual = (a, b) => JSON.stringify(a) === JSON.stringify(b);

export function createSetupScreen(initialLive) {
  let live = initialLive;
  let frame = null;
  let shownPhotoSha256 = null;
  const getShape = () => live.state.shape;

  const camera = createCameraView((latestFrame) => (frame = latestFrame));
  const overlay = camera.imageView.addLayer();
  const objectFields = createObjectFields({ suggest: initialLive.on_site });
  const plan = h(
    "select",
    {},
    Object.keys(live.state.plans).map((name) => h("option", { value: name }, name)),
  );
  const support = h(
    "select",
    {},
    Object.entries(SUPPORT_LABELS).map(([value, label]) => h("option", { value }, label)),
  );
  const planText = h("p.muted");
  const width = createWidthField(getShape);
  const measurementTools = createMeasurementTools(camera.imageView, getShape, width, sendChanges);
  const opacitySlider = h("input", { type: "range", min: 0, max: 1, step: 0.05, value: 0.5, oninput: applyOpacity });
  const photoButton = createPhotoButton(
    "Add a photograph",
    () => element,
    () => frame,
    setPhoto,
  );
  const photoTools = createRow(
    h("label.inline", {}, "Photograph", opacitySlider),
    createButton("Remove the photograph", removePhoto),
  );
  const readiness = h("div", { role: "status" });
  const lastRunNotice = h("div");

  // An invalid width counts as none, so that no prefix of its text becomes the scale.
  const controls = {
    plan: { read: () => plan.value, write: (value) => (plan.value = value) },
    support: { read: () => support.value || null, write: (value) => (support.value = value ?? "") },
    region: { read: () => measurementTools.region, write: (value) => (measurementTools.region = value) },
    pitch_mm: {
      read: () => (getErrorMessage(() => width.pitchMm) ? null : width.pitchMm),
      write: (value) => (width.pitchMm = value),
    },
  };
  for (const [name, input] of Object.entries(objectFields.inputs)) {
    controls[name] = { read: () => input.value.trim(), write: (value) => (input.value = value) };
  }
  // Field name -> the value that its control had when it was last sent or written.
  const knownValues = Object.fromEntries(Object.entries(controls).map(([name, control]) => [name, control.read()]));
  let isWriting = false;
  let hadError = false;

  function sendChanges() {
    if (isWriting) return;
    for (const [name, control] of Object.entries(controls)) {
      if (isEqual(control.read(), knownValues[name])) continue;
      knownValues[name] = control.read();
      pendingSetup.setField(name, knownValues[name]).then(render);
    }
    render();
  }

  function writeControls() {
    const { values } = pendingSetup;
    values.plan = values.plan?.trim().toLowerCase() || live.state.default_plan;
    isWriting = true;
    for (const [name, control] of Object.entries(controls)) {
      if (!isEqual(values[name], knownValues[name])) control.write((knownValues[name] = values[name]));
    }
    isWriting = false;
  }

  function applyOpacity() {
    overlay.style.opacity = opacitySlider.value;
  }

  function showPhoto(photo) {
    photoTools.hidden = !photo;
    if (photo) overlay.src = toJpegUri(photo);
    else overlay.removeAttribute("src");
  }

  const fetchPhoto = coalesceCalls(async () => {
    const sha256 = pendingSetup.state.next_photo_sha256;
    if (sha256 === shownPhotoSha256 || "photo" in pendingSetup.values) return;
    const photo = sha256 && (await getJson("setup/photo").catch(() => null));
    if (sha256 && !photo) return;
    shownPhotoSha256 = sha256;
    showPhoto(photo);
  });

  function setPhoto(photo) {
    shownPhotoSha256 = undefined;
    showPhoto(photo);
    pendingSetup.setField("photo", photo).then(render);
  }

  function removePhoto() {
    setPhoto(null);
    photoButton.querySelector("button").focus();
  }

  async function saveSetup() {
    width.showError();
    await pendingSetup.flushChanges();
    if (getErrorMessage(() => width.pitchMm)) width.input.focus();
  }

  async function pressButton() {
    await saveSetup();
    if (!getErrorMessage(() => width.pitchMm)) await postJson("press");
  }

  function render() {
    if (initialLive.on_site) {
      writeControls();
      if (!live.connection_error) fetchPhoto();
    }
    const { state } = live;
    const {
      isSaved,
      error,
      state: { next_setup },
    } = pendingSetup;
    const status = {
      isSaved,
      error,
      setup: next_setup,
      isWidthInvalid: width.input.ariaInvalid === "true",
      isConnected: !live.connection_error,
    };
    if (hadError && !error) clearError(form);
    hadError = Boolean(error);
    renderIfChanged(planText, state.plans[plan.value], () => formatSentence(state.plans[plan.value]));
    renderIfChanged(readiness, [status, state.not_ready, state.refusal, state.faults, state.default_plan], () =>
      createReadinessNotices(state, status),
    );
    renderIfChanged(lastRunNotice, [state.run?.id, state.run?.analysed, state.recovery], () =>
      createLastRunNotice(state),
    );
  }

  const form = createCard(
    "Set-up",
    objectFields.element,
    createField("Support", support),
    h("div.two", {}, createField("Plan", plan), width.element),
    planText,
    createRow(photoButton, photoTools),
    readiness,
    createRow(
      createButton("Save set-up", saveSetup, "primary"),
      live.state.virtual_button && createButton("Press the virtual button", pressButton, "amber"),
    ),
  );
  form.addEventListener("input", sendChanges);
  const tools = h(
    "div.stack",
    {},
    h("div.row.spread", {}, measurementTools.buttons, camera.imageView.createZoomButtons()),
    measurementTools.hint,
  );
  const remoteCard = createCard(
    "Following from elsewhere",
    h(
      "p",
      {},
      "Inspections are set up and started at the station. From here you can watch, read the results and stop the heating.",
    ),
  );
  if (!initialLive.on_site) remoteCard.append(readiness);
  const element = h(
    "div.screen",
    {},
    h(
      "div.row.spread",
      {},
      h("h1", {}, initialLive.on_site ? "Aim, focus and set up" : "The station is at rest"),
      lastRunNotice,
    ),
    h(
      "div.columns",
      {},
      h("div.stack", {}, initialLive.on_site && tools, camera.element),
      initialLive.on_site ? form : remoteCard,
    ),
  );
  applyOpacity();
  showPhoto(pendingSetup.values.photo);
  render();
  return {
    element,
    update(next) {
      live = next;
      camera.update(live);
      render();
    },
  };
}
