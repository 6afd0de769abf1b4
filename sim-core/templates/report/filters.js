// The filters above the diagrams.
/* global element, button, byId */
/* exported choices, showFilters */

/** @type {Record<string, (row: Row) => (string | null | undefined)[]>} */
const FILTERS = {
  node: (row) => [row.node, row.message?.to],
  stream: (row) => [row.message?.stream],
  request: (row) => [row.message?.request],
};
const MOST_CHOICES = 2000;

/**
 * The values that the filter `name` can take, in order of appearance.
 * @param {Row[]} rows
 * @param {string} name
 */
function choices(rows, name) {
  return [...new Set(rows.flatMap(FILTERS[name]))].flatMap((value) => (value ? [value] : []));
}

/**
 * Calls `onChange` at once, and again whenever a filter changes.
 * @param {Row[]} rows
 * @param {(matches: (row: Row) => boolean) => void} onChange
 */
function showFilters(rows, onChange) {
  const selects = Object.keys(FILTERS).map((name) => {
    const options = choices(rows, name).slice(0, MOST_CHOICES).map((value) => new Option(value, value));
    return Object.assign(element("select", "", new Option("all", ""), ...options), { name });
  });
  const clear = button("Clear", () => {
    selects.forEach((select) => (select.value = ""));
    selects[0].focus();
    apply();
  });
  function apply() {
    const chosen = selects.map(({ name, value }) => ({ name, value })).filter(({ value }) => value);
    clear.disabled = chosen.length === 0;
    onChange((row) => chosen.every(({ name, value }) => FILTERS[name](row).includes(value)));
  }
  const labels = selects.map((select) => element("label", "", select.name, select));
  const hint = element("span", "", "Click a row, or use the arrow keys.");
  byId("filters").replaceChildren(...labels, clear, hint);
  byId("filters").onchange = apply;
  apply();
}
