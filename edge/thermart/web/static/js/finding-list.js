// The lists of findings and of structures, where each is accepted, rejected, reclassified, annotated or deleted.

import { AutosavedField } from "./autosave.js";
import { catchErrors, createButton, createRow, createSingleClickButton, h, renderIfChanged, setChildren } from "./dom.js";

/** Identifies a finding in every window. Names do not: those of earlier findings can shift. */
export const getFindingKey = ({ origin, outline, detected_kind = "detachment" }) =>
  `${origin}${detected_kind === "detachment" ? "" : " structure"} ${outline}`;

export const isStructure = (item) => item.kind !== "detachment";

const ORIGIN_ORDER = ["automatic", "drawn", "earlier"];

/** A deleted finding keeps its row, with Undo, so that no other row moves under the pointer. */
function createFindingRow(inspection, initialItem, onSelect) {
  const { editable, source_key, kind_labels } = inspection.review;
  let item = initialItem;
  const applyEdit = (type, parameters) =>
    inspection.applyEdit({
      type,
      finding: {
        outline: item.outline,
        holes: item.holes,
        drawn: item.origin === "drawn",
        number: item.number,
        detected_kind: item.detected_kind,
        kind: item.kind,
      },
      ...parameters,
    });

  const createDecisionButton = (label, decision) =>
    createSingleClickButton(
      label,
      () => applyEdit("set_decision", { decision: item.decision === decision ? "open" : decision }),
      decision,
    );
  const [acceptButton, rejectButton] = [
    createDecisionButton("Accept", "accepted"),
    createDecisionButton("Reject", "rejected"),
  ];
  const deleteButton = createSingleClickButton("Delete", async () => {
    if (deleteButton.ariaDisabled === "true") return;
    await noteField.flush();
    await applyEdit("delete_finding", { previous_note: item.note });
    undoButton.focus();
  });
  const undoButton = createSingleClickButton("Undo", async () => {
    await applyEdit("add_finding", { decision: item.decision, note: item.note });
    nameButton.focus();
  });
  let pendingKindCount = 0;
  const saveKind = async () => {
    pendingKindCount++;
    try {
      await applyEdit("set_kind", { kind: kindSelect.value });
    } finally {
      if (--pendingKindCount === 0) kindSelect.value = item.kind;
    }
  };
  const kindSelect = h(
    "select",
    { onchange: catchErrors(saveKind) },
    Object.entries(kind_labels).map(([value, label]) => h("option", { value }, label)),
  );
  const noteInput = h("textarea", { rows: 1, maxlength: 10000, hidden: true });
  const noteField =
    editable &&
    new AutosavedField(noteInput, {
      draftKey: `${source_key} note ${getFindingKey(item)}`,
      storedValue: item.note,
      save: (value, previous) => applyEdit("set_note", { value, previous }),
    });
  const noteButton = createButton("Note", () => {
    noteInput.hidden = false;
    noteInput.focus();
  });
  const nameButton = createButton("", () => onSelect(item), "name");
  const [measurements, verdict] = [h("p.measurements"), h("p.prose")];
  const controls = editable && [
    createRow(kindSelect, acceptButton, rejectButton, deleteButton, noteButton, undoButton),
    noteInput,
    noteField.messageElement,
  ];
  const element = h("li", {}, nameButton, measurements, controls || verdict);

  /** `storedItem` is undefined if the finding has been deleted. */
  function render(storedItem, isSelected) {
    const isDeleted = !storedItem;
    item = storedItem ?? item;
    const { area, depth, gap, confidence, edge, kind, reclassified, origin, decision } = item.text;
    const noun = isStructure(item) ? "structure" : "finding";
    element.className = isDeleted ? "deleted" : `${item.decision} ${isSelected ? "selected" : ""}`;
    element.ariaLabel = isDeleted ? `Deleted: ${item.name}` : `${isStructure(item) ? "Structure" : "Finding"} ${item.name}`;
    nameButton.ariaLabel = `Show ${noun} ${item.name}`;
    renderIfChanged(nameButton, item.name, () => item.name);
    const details = [
      !editable && isStructure(item) && kind,
      depth && `${depth} deep`,
      gap && `${gap} air gap`,
      confidence && `${confidence} confidence`,
      edge,
      origin,
      reclassified,
    ];
    setChildren(
      measurements,
      isDeleted ? "Deleted" : [h("strong", {}, area), details.filter(Boolean).map((text) => h("span", {}, text))],
    );
    setChildren(verdict, !isDeleted && `${decision}. ${item.note}`);
    nameButton.disabled = isDeleted;
    // Not `disabled`: a click on such a button would take the focus from Undo.
    deleteButton.ariaDisabled = isDeleted;
    if (!editable) return;
    kindSelect.ariaLabel = `Kind of ${item.name}`;
    kindSelect.disabled = isDeleted;
    if (pendingKindCount === 0) kindSelect.value = item.kind;
    acceptButton.ariaPressed = item.decision === "accepted";
    rejectButton.ariaPressed = item.decision === "rejected";
    acceptButton.hidden = rejectButton.hidden = item.origin === "drawn" || isDeleted;
    deleteButton.hidden = item.origin === "automatic";
    [noteButton.hidden, undoButton.hidden] = [isDeleted, !isDeleted];
    noteInput.ariaLabel = `Note on ${noun} ${item.name}`;
    noteField.label = `the note on ${noun} ${item.name}`;
    noteField.setStoredValue(item.note);
    // Saving a note restores a finding that another window has deleted meanwhile.
    if (noteField.isDirty) noteInput.hidden = false;
    else if (isDeleted || item.note) noteInput.hidden = isDeleted;
  }

  return {
    element,
    noteField,
    render,
    rank: ORIGIN_ORDER.indexOf(item.origin),
    focus: () => nameButton.focus(),
  };
}

export function createFindingList(inspection, onSelect) {
  const findings = h("ul.findings", { "aria-label": "Findings" });
  const structures = h("ul.findings.structures", { "aria-label": "Structures" });
  const structuresHeading = h("h3", {}, "Structures ", h("small", {}, "Not counted as findings"));
  const element = h("div.lists", {}, findings, structuresHeading, structures);
  const rows = new Map();

  /** Insert or move `findingRow`. The focus moves with it. */
  function insertRow(findingRow, list) {
    const successors = new Set(
      rows
        .values()
        .filter(({ rank }) => rank > findingRow.rank)
        .map((other) => other.element),
    );
    const focused = findingRow.element.contains(document.activeElement) && document.activeElement;
    list.insertBefore(findingRow.element, [...list.children].find((child) => successors.has(child)) ?? null);
    if (focused) focused.focus();
  }

  return {
    element,
    get fields() {
      return [...rows.values()].map((findingRow) => findingRow.noteField).filter(Boolean);
    },
    /** Rows are kept and updated, so that a save loses neither the focus nor a click. */
    render(selectedKey) {
      const items = new Map(inspection.review.items.map((item) => [getFindingKey(item), item]));
      for (const [key, item] of items) {
        const findingRow = rows.get(key) ?? createFindingRow(inspection, item, onSelect);
        rows.set(key, findingRow);
        const list = isStructure(item) ? structures : findings;
        if (findingRow.element.parentElement !== list) insertRow(findingRow, list);
      }
      for (const [key, findingRow] of rows) findingRow.render(items.get(key), key === selectedKey);
      structuresHeading.hidden = structures.children.length === 0;
      element.hidden = rows.size === 0;
    },
    scrollToRow(key) {
      const rowElement = rows.get(key).element;
      element.scrollTo({ top: rowElement.offsetTop - element.clientHeight / 2 + rowElement.clientHeight / 2 });
    },
    focusRow: (key) => rows.get(key)?.focus(),
  };
}
