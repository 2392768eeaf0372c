// DOM construction. Strings are inserted only as text nodes, so user input is never parsed as HTML.

function initializeElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return setChildren(element, children);
}

/** Hyperscript: h("p.muted", {title: "…"}, "text", child). Falsy children are omitted. */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = initializeElement(document.createElement(tag), attributes, children);
  element.classList.add(...classes);
  return element;
}

export function createSvgElement(tag, attributes = {}, ...children) {
  return initializeElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

/** Rebuild only when `key` has changed, so that focus and selection survive a refresh. */
export function renderIfChanged(element, key, createChildren) {
  const renderKey = JSON.stringify(key);
  if (element.renderKey === renderKey) return;
  element.renderKey = renderKey;
  setChildren(element, createChildren());
}

export const createField = (label, control) => h("label.field", {}, h("span", {}, label), control);

export const createCard = (title, ...children) => h("section.card", {}, title && h("h2", {}, title), children);

export const createRow = (...children) => h("div.row", {}, children);

export const formatSentence = (text) => text && text[0].toUpperCase() + text.slice(1).replace(/[^.!?]$/, "$&.");

/** Show a confirmation for five seconds. It ignores pointer events. */
export function showToast(text) {
  const message = h("p", {}, formatSentence(text));
  setTimeout(() => message.remove(), 5000);
  setChildren(document.getElementById("toast"), message);
}

/** Call `action` and return the message of the error that it throws, or "". */
export function getErrorMessage(action) {
  try {
    action();
  } catch (error) {
    return error.message;
  }
  return "";
}

const ERROR_CONTAINERS = "li, .card, figure, .screen, header";

export const clearError = (container) => container?.querySelector(":scope > .error-notice")?.remove();

/** Insert `message` into the layout below `control`, where it cannot overlap anything. */
function showError(control, message) {
  const container = (control?.isConnected && control.closest(ERROR_CONTAINERS)) || document.querySelector("header");
  clearError(container);
  setChildren(document.getElementById("toast"));
  const dismissButton = createButton("Dismiss", () => control?.focus());
  const notice = h("div.error-notice", { role: "alert" }, h("p", {}, formatSentence(message)), dismissButton);
  const sibling = container.matches("li, header")
    ? null
    : [...container.children].find((child) => child.contains(control));
  container.insertBefore(notice, sibling?.nextSibling ?? null);
  notice.scrollIntoView({ block: "nearest" });
}

/** Wrap an event handler. Its error is shown until a handler in the same container succeeds. */
export const catchErrors = (action) => async (event) => {
  const control = event?.currentTarget;
  const container = control?.closest(ERROR_CONTAINERS);
  try {
    await action(event);
    clearError(container);
  } catch (error) {
    showError(control, error.message);
  }
};

export function createButton(label, action, className = "", attributes = {}) {
  const onclick = catchErrors(action);
  return h(className ? `button.${className}` : "button", { type: "button", onclick, ...attributes }, label);
}

/** A button that ignores the second click of a double click, which may have hit another control first. */
export function createSingleClickButton(label, action, className = "", attributes = {}) {
  const element = createButton(label, action, className, attributes);
  element.addEventListener("mousedown", (event) => event.detail > 1 && event.preventDefault());
  element.addEventListener("click", (event) => event.detail > 1 && event.stopImmediatePropagation(), { capture: true });
  return element;
}

export function createQualityList(notes) {
  const lines = notes.map((message) => h(`li.${message.severity}`, {}, `${message.text} ${message.advice ?? ""}`));
  return lines.length > 0 && h("ul.quality", {}, lines);
}
