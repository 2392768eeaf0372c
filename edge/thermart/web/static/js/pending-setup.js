// The pending set-up. The station owns it; each change is sent at once and kept until it is confirmed.

import { postJson } from "./api.js";
import { readDraft, writeDraft } from "./drafts.js";

const DRAFT_KEY = "setup";
const RETRY_INTERVAL_MS = 2000;
const EMPTY_SETUP = {
  object: "",
  inventory: "",
  operator: "",
  plan: null,
  region: null,
  pitch_mm: null,
  support: null,
};

// Field name -> {value, setupId}: the changes that the station has not confirmed.
const unconfirmed = new Map(readDraft(DRAFT_KEY) ?? []);
const errors = new Map();
let state = null;
let queue = Promise.resolve();
let retryAtMs = 0;

function adoptState(next) {
  // The reply to a change can arrive before the published state.
  if (next.station_id !== state?.station_id || next.setup_revision >= state.setup_revision) state = next;
}

// A photograph would exceed the storage quota.
const storeDraft = () =>
  writeDraft(
    DRAFT_KEY,
    [...unconfirmed].filter(([name]) => name !== "photo"),
  );

/** One request for each field, so that an invalid one does not block the plan or the names. */
async function sendUnconfirmed() {
  for (const [name, change] of [...unconfirmed]) {
    try {
      adoptState(await postJson("setup", { changes: { [name]: change.value }, setup_id: change.setupId }));
      if (unconfirmed.get(name) === change) unconfirmed.delete(name);
      errors.delete(name);
    } catch (error) {
      errors.set(name, error.message);
    }
  }
  retryAtMs = performance.now() + RETRY_INTERVAL_MS;
  storeDraft();
}

function scheduleSend() {
  retryAtMs = Infinity;
  queue = queue.then(sendUnconfirmed);
  return queue;
}

export const pendingSetup = {
  /** Pass every state here, on any screen. */
  receiveState(live) {
    adoptState(live.state);
    if (unconfirmed.size > 0 && !live.connection_error && live.on_site && performance.now() >= retryAtMs)
      scheduleSend();
  },

  setField(name, value) {
    unconfirmed.set(name, { value, setupId: state.next_setup_id });
    storeDraft();
    return scheduleSend();
  },

  /** Resolve once the station has every change; reject if it has not. */
  async flushChanges() {
    await scheduleSend();
    if (this.error) throw new Error(`the set-up is not saved: ${this.error}`);
  },

  /** The form's values: the station's, overridden by the unconfirmed ones. */
  get values() {
    const changes = [...unconfirmed].map(([name, { value }]) => [name, value]);
    return { ...EMPTY_SETUP, ...state.next_setup, ...Object.fromEntries(changes) };
  },

  /** The latest state, whose set-up the button runs. */
  get state() {
    return state;
  },

  get isSaved() {
    return unconfirmed.size === 0;
  },

  get error() {
    return errors.values().next().value ?? null;
  },
};
