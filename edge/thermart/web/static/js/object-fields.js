// The object, inventory number and operator inputs.

import { getJson } from "./api.js";
import { createField, h, setChildren } from "./dom.js";

export function createObjectFields({ suggest = false } = {}) {
  const createTextInput = (list) => h("input", { maxlength: 200, autocomplete: "off", list });
  const inputs = {
    object: createTextInput("known-objects"),
    inventory: createTextInput(),
    operator: createTextInput(),
  };
  const suggestions = h("datalist", { id: "known-objects" });
  // Inspections are grouped by object name, so suggest the existing spellings.
  const setSuggestions = (listings) => {
    const objects = new Set(listings.map((listing) => listing.object).filter(Boolean));
    setChildren(
      suggestions,
      [...objects].map((value) => h("option", { value })),
    );
  };
  if (suggest) getJson("inspections", 5000).then(setSuggestions, () => setSuggestions([]));
  return {
    inputs,
    element: h(
      "div.stack",
      {},
      createField("Object", inputs.object),
      h("div.two", {}, createField("Inventory number", inputs.inventory), createField("Operator", inputs.operator)),
      suggestions,
    ),
    get value() {
      return Object.fromEntries(Object.entries(inputs).map(([key, input]) => [key, input.value.trim()]));
    },
    set value(values) {
      for (const [key, input] of Object.entries(inputs)) input.value = values[key] ?? "";
    },
  };
}
