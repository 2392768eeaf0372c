// The client model of one analysis of an inspection: its stored state, edits and change polling.

import { getJson, postJson } from "./api.js";

const POLL_TIMEOUT_MS = 10_000;
// Browsers reject larger keepalive requests.
const MAX_KEEPALIVE_CHARACTERS = 15_000;
const MAX_OPEN_ATTEMPTS = 3;

export class Inspection {
  #queue = Promise.resolve();
  #pendingRequests = new Set();
  #playback = null;
  /** Called after `review` or `layers` has been replaced. */
  onChange = () => {};
  /** Set once the server has another analysis. `review` then stays as it was. */
  isStale = false;
  onStale = () => {};

  static async open(name, attemptCount = 1) {
    const inspection = new Inspection();
    inspection.path = `inspections/${encodeURIComponent(name)}`;
    inspection.review = await getJson(`${inspection.path}/review`);
    try {
      inspection.layers = await inspection.fetchResource("layers");
    } catch (error) {
      if (!inspection.isStale || attemptCount === MAX_OPEN_ATTEMPTS) throw error;
      return Inspection.open(name, attemptCount + 1);
    }
    return inspection;
  }

  get shape() {
    return [this.review.summary.input.height, this.review.summary.input.width];
  }

  /** Fetch `resource`. Throw instead of returning data of another analysis. */
  async fetchResource(resource, timeoutMs) {
    return this.#checkAnalysis(await getJson(`${this.path}/${resource}`, timeoutMs));
  }

  /** Return the recording's times and phases, fetched on first use. */
  getPlayback() {
    this.#playback ??= this.fetchResource("playback").catch((error) => {
      this.#playback = null;
      throw error;
    });
    return this.#playback;
  }

  /** Load the changes that another window or a command has stored. */
  async pollChanges() {
    const { revision, reports } = await this.fetchResource("version", POLL_TIMEOUT_MS);
    const { review, layers } = this;
    const isCurrent =
      revision === review.revision && `${reports}` === `${review.reports}` && layers.photo_id === review.photo_id;
    if (!isCurrent) await this.#enqueue(() => this.#reloadReview());
  }

  /**
   * Send one operation of report/edit_operations.py; requests are sent in the order of the calls.
   * Resolves, once it is stored, to whether `review` includes it.
   */
  applyEdit(operation) {
    const { analysis, source_key } = this.review;
    const keepalive = JSON.stringify(operation).length < MAX_KEEPALIVE_CHARACTERS;
    return this.#send("not saved", () =>
      postJson(`${this.path}/edits`, { analysis, source_key, operation }, { keepalive }),
    );
  }

  /** Issue a report. The server refuses if its state is not the one in `review`. */
  issueReport() {
    const { analysis, revision } = this.review;
    return this.#send("no report was issued", () => postJson(`${this.path}/report`, { analysis, revision }));
  }

  /** Resolve to whether every request that is now queued has succeeded. */
  async waitForEdits() {
    return (await Promise.allSettled(this.#pendingRequests)).every(({ status }) => status === "fulfilled");
  }

  #send(failurePrefix, request) {
    const pending = this.#enqueue(async () => {
      let review;
      try {
        review = await request();
      } catch (error) {
        await Promise.allSettled([this.#reloadReview()]);
        throw new Error(`${failurePrefix}: ${error.message}`);
      }
      // The request has succeeded; if the display cannot be updated now, the next poll does it.
      const [{ status }] = await Promise.allSettled([this.#setReview(review)]);
      return status === "fulfilled";
    });
    this.#pendingRequests.add(pending);
    return pending.finally(() => this.#pendingRequests.delete(pending));
  }

  #enqueue(task) {
    const result = this.#queue.then(task);
    this.#queue = Promise.allSettled([result]);
    return result;
  }

  async #reloadReview() {
    await this.#setReview(await getJson(`${this.path}/review`, POLL_TIMEOUT_MS));
  }

  async #setReview(review) {
    this.#checkAnalysis(review);
    if (review.photo_id !== this.layers.photo_id) this.layers = await this.fetchResource("layers");
    this.review = review;
    this.onChange();
  }

  #checkAnalysis(response) {
    if (response.analysis === this.review.analysis) return response;
    this.isStale = true;
    this.onStale();
    throw new Error("this inspection has been analysed again; check the new result");
  }
}
