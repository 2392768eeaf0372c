// A text control that is synchronized with one stored value.

import { createRow, createSingleClickButton, formatSentence, getErrorMessage, h, renderIfChanged } from "./dom.js";
import { readDraft, writeDraft } from "./drafts.js";

const SAVE_DELAY_MS = 500;

/**
 * While there is no draft, the control shows the stored value. Typing creates a draft, which is
 * never overwritten and survives a reload. It is saved only over `baseValue`, the stored value that
 * the typing began from; if another window has changed that value, the user resolves the conflict.
 */
export class AutosavedField {
  /** Holds the error or the conflict. The owner inserts it below the control. */
  messageElement = h("div.field-message", { role: "status" });
  #options;
  #storedValue;
  // The value that the text stands for while there is no draft; the text may be formatted differently.
  #shownValue;
  #draft;
  #error = "";
  #saveFailed = false;
  #timer;
  #saving = null;
  #isClosed = false;

  /**
   * options: `label`, `draftKey`, `storedValue`, `save(value, previousValue)`, and optionally
   * `parse(text)`, `format(value)` and `saveOnlyOnChange`, for a value whose prefix would be wrong.
   */
  constructor(control, options) {
    this.control = control;
    this.label = options.label;
    this.#options = { parse: (text) => text, format: (value) => value, ...options };
    this.#draft = readDraft(options.draftKey);
    if (this.#draft) control.value = this.#draft.text;
    this.setStoredValue(options.storedValue);
    if (this.#draft) this.#timer = setTimeout(() => this.flush());
    control.addEventListener("input", () => {
      this.#setDraft({ baseValue: this.#storedValue, ...this.#draft, text: control.value });
      clearTimeout(this.#timer);
      if (!options.saveOnlyOnChange) this.#timer = setTimeout(() => this.flush(), SAVE_DELAY_MS);
      if (!this.#saveFailed && !this.#getParseError()) this.#error = "";
      this.#renderMessage();
    });
    control.addEventListener("change", () => this.flush());
    control.addEventListener("blur", () => this.flush());
  }

  get isDirty() {
    return this.#draft !== null;
  }

  setStoredValue(value) {
    this.#storedValue = value;
    const draft = this.#draft;
    // The response to `sentValue` may have been lost, or the page reloaded before it arrived.
    if (draft && value === draft.sentValue) this.#setDraft({ text: draft.text, baseValue: value });
    if (!draft && this.#shownValue !== value) this.#showStoredValue();
    this.#renderMessage();
  }

  /** Save the draft, if there is one. Never rejects: afterwards `isDirty` tells whether it is stored. */
  async flush() {
    clearTimeout(this.#timer);
    if (this.#isClosed) return;
    this.#saving ??= this.#saveDraft().finally(() => (this.#saving = null));
    await this.#saving;
  }

  retryFailedSave() {
    if (this.#saveFailed) this.flush();
  }

  /** Leave the draft to the field that replaces this one. */
  close() {
    this.#isClosed = true;
  }

  get #hasConflict() {
    return this.isDirty && this.#draft.baseValue !== this.#storedValue;
  }

  #getParseError() {
    return getErrorMessage(() => this.#options.parse(this.control.value));
  }

  async #saveDraft() {
    this.#saveFailed = false;
    while (this.#draft) {
      const { text } = this.#draft;
      const parseError = this.#getParseError();
      if (parseError) {
        this.#error = `not saved: ${parseError}`;
        break;
      }
      const value = this.#options.parse(text);
      // Formatting rounds, so text that equals the stored value's must not replace it.
      if (value === this.#storedValue || text === this.#options.format(this.#storedValue)) {
        this.#shownValue = this.#storedValue;
        this.#setDraft(null);
        break;
      }
      if (this.#hasConflict) break;
      this.#setDraft({ ...this.#draft, sentValue: value });
      try {
        const isRefreshed = await this.#options.save(value, this.#storedValue);
        if (!isRefreshed) this.setStoredValue(value);
      } catch (error) {
        [this.#error, this.#saveFailed] = [error.message, true];
        break;
      }
      this.#error = "";
      if (this.#draft?.text === text) {
        this.#shownValue = value;
        this.#setDraft(null);
        // The server may have stored another value: a blank width restores the recorded one.
        if (value !== this.#storedValue) this.#showStoredValue();
      }
    }
    this.#renderMessage();
  }

  #setDraft(draft) {
    this.#draft = draft;
    if (!this.#isClosed) writeDraft(this.#options.draftKey, draft);
    if (!draft) [this.#error, this.#saveFailed] = ["", false];
  }

  #showStoredValue() {
    this.#shownValue = this.#storedValue;
    this.control.value = this.#options.format(this.#storedValue);
  }

  #renderMessage() {
    const storedText = this.#options.format(this.#storedValue);
    const hasConflict = this.#hasConflict && storedText !== this.control.value;
    this.control.ariaInvalid = hasConflict || Boolean(this.#error);
    renderIfChanged(this.messageElement, [hasConflict && storedText, this.#error], () =>
      hasConflict
        ? this.#createConflictNotice(storedText)
        : this.#error && h("small.error", {}, formatSentence(this.#error)),
    );
  }

  #createConflictNotice(storedText) {
    const keepDraft = () => {
      this.#setDraft({ text: this.control.value, baseValue: this.#storedValue });
      this.control.focus();
      return this.flush();
    };
    const discardDraft = () => {
      this.#setDraft(null);
      this.#showStoredValue();
      this.control.focus();
      this.#renderMessage();
    };
    return h(
      "div.notice.warning.stack",
      {},
      h(
        "p.prose",
        {},
        `Not saved: while you typed, this was ${storedText ? `changed elsewhere to “${storedText}”` : "cleared elsewhere"}.`,
      ),
      createRow(
        createSingleClickButton("Keep mine", keepDraft),
        createSingleClickButton("Use the other", discardDraft),
      ),
    );
  }
}
