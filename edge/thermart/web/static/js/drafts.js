// Unsaved input, kept in sessionStorage: it survives a reload, and each window has its own.

/** Return the JSON value stored under `key`, or null. */
export const readDraft = (key) => JSON.parse(sessionStorage.getItem(`draft ${key}`));

/** Store `value` under `key`, or delete the entry if `value` is null. Return false if the quota is exceeded. */
export function writeDraft(key, value) {
  sessionStorage.removeItem(`draft ${key}`);
  try {
    if (value !== null) sessionStorage.setItem(`draft ${key}`, JSON.stringify(value));
  } catch (error) {
    if (error.name !== "QuotaExceededError") throw error;
    return false;
  }
  return true;
}
