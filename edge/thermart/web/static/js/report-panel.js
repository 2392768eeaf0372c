// The report panel: metadata fields, scale, photograph, remarks and the issue button.

import { createPhotoButton } from "./alignment.js";
import { AutosavedField } from "./autosave.js";
import { createCard, createField, createRow, createSingleClickButton, h, renderIfChanged, setChildren } from "./dom.js";
import { createNumberInput, parsePitchMm, WIDTH_LABEL } from "./measurement-tools.js";
import { formatNumber } from "./numbers.js";
import { createObjectFields } from "./object-fields.js";

function createDetailsForm(inspection) {
  const objectFields = createObjectFields();
  const controls = {
    ...objectFields.inputs,
    pitch_mm: createNumberInput(),
    remarks: h("textarea", { rows: 3, maxlength: 10000 }),
  };
  const element = h(
    "div.stack",
    {},
    objectFields.element,
    createField(WIDTH_LABEL, controls.pitch_mm),
    createField("Remarks", controls.remarks),
  );
  const columnCount = inspection.shape[1];
  const pitchOptions = {
    parse: (text) => parsePitchMm(text, columnCount),
    format: (pitchMm) => formatNumber(pitchMm * columnCount),
    saveOnlyOnChange: true,
  };
  const fields = new Map();
  for (const [name, control] of Object.entries(controls)) {
    const labelElement = control.closest("label");
    const autosaved = new AutosavedField(control, {
      label: `“${labelElement.textContent}”`,
      draftKey: `${inspection.review.source_key} ${name}`,
      storedValue: inspection.review.details[name],
      save: (value, previous) =>
        inspection.applyEdit(
          name === "pitch_mm"
            ? { type: "set_pitch", value, previous }
            : { type: "set_text", field: name, value, previous },
        ),
      ...(name in objectFields.inputs && { parse: (text) => text.trim() }),
      ...(name === "pitch_mm" && pitchOptions),
    });
    // Outside the label, whose text is the control's accessible name.
    const wrapper = h("div");
    labelElement.replaceWith(wrapper);
    setChildren(wrapper, labelElement, autosaved.messageElement);
    fields.set(name, autosaved);
  }
  return {
    element,
    fields: [...fields.values()],
    render: () => fields.forEach((autosaved, name) => autosaved.setStoredValue(inspection.review.details[name])),
  };
}

function createPhotoControls(inspection, getScreen) {
  const getInfrared = () => ({ image: inspection.layers.infrared, shape: inspection.shape });
  const photoButton = createPhotoButton("", getScreen, getInfrared, (photo) =>
    inspection.applyEdit({ type: "set_photo", photo }),
  );
  // Removing deletes an aligned photograph from the edits, so it is kept here for restoring.
  let removedPhoto = null;
  const toggleButton = createSingleClickButton("", () => {
    const { has_photo, has_edited_photo } = inspection.review;
    if (!has_photo) return inspection.applyEdit({ type: "set_photo", photo: removedPhoto });
    removedPhoto = has_edited_photo ? inspection.layers.background : null;
    return inspection.applyEdit({ type: "remove_photo" });
  });
  return {
    element: createRow(photoButton, toggleButton),
    render() {
      const { has_photo, has_recorded_photo } = inspection.review;
      photoButton.querySelector("button").textContent = has_photo ? "Replace the photograph" : "Add a photograph";
      toggleButton.textContent = has_photo ? "Remove the photograph" : "Restore the photograph";
      toggleButton.hidden = !(has_photo || has_recorded_photo || removedPhoto);
    },
  };
}

/** `saveScreen()` stores all that the screen shows, or throws. `getScreen()` is hidden while aligning. */
export function createReportPanel(inspection, saveScreen, getScreen) {
  const { editable } = inspection.review;
  const form = editable ? createDetailsForm(inspection) : null;
  const photoControls = editable ? createPhotoControls(inspection, getScreen) : null;
  const links = h("div.row");
  const status = h("p.muted", { role: "status" });
  const createLink = (resource, text, attributes) =>
    h("a", { href: `api/${inspection.path}/${resource}`, ...attributes }, text);
  let issued = null;

  async function issueReport() {
    issued = null;
    renderStatus();
    await saveScreen();
    const previousNumber = inspection.review.reports.at(-1);
    await inspection.issueReport();
    const { reports, revision } = inspection.review;
    const number = reports.at(-1);
    issued = {
      revision,
      text: number === previousNumber ? `Nothing has changed since report ${number}.` : `Report ${number} is issued.`,
    };
    renderStatus();
    links.querySelector("a").focus();
    status.scrollIntoView({ block: "nearest" });
  }

  function renderStatus() {
    if (issued?.revision !== inspection.review.revision) issued = null;
    renderIfChanged(status, issued, () => issued && h("strong", {}, issued.text));
  }

  return {
    element: createCard(
      "Report",
      form?.element,
      photoControls?.element,
      h(
        "p.muted",
        {},
        "Edits are saved as you make them, and enter the next report. An issued report is never changed.",
      ),
      createRow(editable && createSingleClickButton("Issue the report", issueReport, "primary"), links),
      status,
    ),
    fields: form?.fields ?? [],
    render() {
      const { reports } = inspection.review;
      form?.render();
      photoControls?.render();
      renderStatus();
      renderIfChanged(links, reports, () => [
        reports
          .toReversed()
          .map((number) => createLink(`report/${number}`, `Open report ${number}`, { target: "_blank" })),
        createLink("findings.csv", "Table (CSV)", { download: "findings.csv" }),
        createLink("structures.csv", "Structures (CSV)", { download: "structures.csv" }),
      ]);
    },
  };
}
