// The set-up screen's notices: what the button will run, whether it can, and how the last run ended.

import { formatSentence, h } from "./dom.js";
import { getReviewHash, isIncomplete } from "./station.js";

const createWarning = (...content) => h("p.notice.warning", {}, content);

/** `setup` is the station's pending set-up, and `error` is that of a change that could not be sent. */
export function createReadinessNotices(state, { setup, isSaved, error, isWidthInvalid, isConnected }) {
  const plan = setup?.plan ?? state.default_plan;
  const name = setup?.object || "unnamed object";
  const blockingReason =
    state.faults.length > 0 ? "put the fault right, then clear it" : (state.refusal ?? state.not_ready);
  const savedText = `Saved for the next inspection only: ${name}, with the plan ${plan}${isWidthInvalid ? " and no scale" : ""}.`;
  return [
    blockingReason &&
      createWarning(state.refusal ? "The start was refused. " : "Not ready. ", formatSentence(blockingReason)),
    error &&
      createWarning(
        "This set-up is not saved. ",
        formatSentence(error),
        ` The button would run the plan ${plan} on ${name}.`,
      ),
    !error && (setup || !isSaved) && h("p.notice", {}, isSaved ? savedText : "Saving…"),
    !blockingReason && !error && isConnected && h("p.muted", {}, "To start, press the button on the lamp controller."),
  ];
}

export function createLastRunNotice({ run, recovery }) {
  if (recovery) {
    const name = recovery.object || "an unnamed object";
    if (recovery.analysed)
      return h("a", { href: getReviewHash(recovery.id) }, `Result of the interrupted inspection of ${name}`);
    if (recovery.analysed === null) return h("p.notice", {}, `Analysing the interrupted inspection of ${name}…`);
    return createWarning(`The interrupted inspection of ${name} gave no result. `, formatSentence(recovery.problem));
  }
  if (run?.analysed === false)
    return createWarning("The last run gave no result. ", formatSentence(run.events.at(-1)?.text ?? run.problem));
  const label = `Latest result: ${run?.setup.object || "unnamed object"}${isIncomplete(run?.outcome) ? " (cut short)" : ""}`;
  return run?.analysed && h("a", { href: getReviewHash(run.id) }, label);
}
