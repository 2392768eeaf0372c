// Parsing and formatting of typed numbers, with a decimal point or a decimal comma.

const DECIMAL = /^(\d+([.,]\d*)?|[.,]\d+)$/;
// "1,200" and "1.200" are each 1200 in one locale and 1.2 in another.
const AMBIGUOUS = /^[1-9]\d{0,2}[.,]\d{3}$/;
// A space or apostrophe only ever groups digits, and so does the first of two different separators.
const GROUPED =
  /^([1-9]\d{0,2}([\s'’]\d{3})+)([.,]\d*)?$|^([1-9]\d{0,2}(,\d{3})+)(\.\d+)$|^([1-9]\d{0,2}(\.\d{3})+)(,\d+)$/;

/**
 * Parse a non-negative number, optionally followed by `unit`. Return null for blank `text`.
 * Throw an Error that starts with `label` if it is malformed, ambiguous or outside [min, max].
 */
export function parseNumber(text, { label = "the number", unit = "", min = 0, max = Infinity } = {}) {
  const typed = text.normalize("NFKC").trim();
  if (!typed) return null;
  let digits = unit && typed.toLowerCase().endsWith(unit) ? typed.slice(0, -unit.length).trim() : typed;
  const grouped = GROUPED.exec(digits);
  if (grouped) {
    digits =
      (grouped[1] ?? grouped[4] ?? grouped[7]).replace(/\D/g, "") + (grouped[3] ?? grouped[6] ?? grouped[9] ?? "");
  } else if (AMBIGUOUS.test(digits)) {
    const readings = [digits.replace(/[.,]/, ""), Number(digits.replace(",", "."))];
    throw new Error(
      `${label}, “${typed}”, could mean ${readings.join(" or ")}; type it with no thousands separator and at most two decimals`,
    );
  }
  if (!DECIMAL.test(digits))
    throw new Error(`${label} must be a number${unit && ` of ${unit}`}, such as 240.5, not “${typed}”`);
  const value = Number(digits.replace(",", "."));
  if (!(value >= min && value <= max)) {
    const range = max === Infinity ? `at least ${min}` : `${min} to ${max}`;
    throw new Error(`${label} must be ${range}${unit && ` ${unit}`}, not ${value}`);
  }
  return value;
}

/** Format `value` for a text input, so that `parseNumber` accepts it. Null gives "". */
export const formatNumber = (value) => (value ? `${Number(value.toFixed(1))}` : "");
