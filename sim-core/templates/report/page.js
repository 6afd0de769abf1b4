// The list of findings, the filters and the inspector.
/* global element, byId, definitions, Diagram */

/**
 * @typedef {object} Entry
 * @property {string} heading
 * @property {string} title
 * @property {string} message
 * @property {[string, string[]][]} facts
 * @property {Run[]} runs
 */

/** @type {{footer: string, entries: Entry[]}} */
const report = JSON.parse(byId("data").textContent ?? "");

/** @type {Record<string, (row: Row) => (string | null | undefined)[]>} */
const FILTERS = {
  node: (row) => [row.node, row.message?.to],
  stream: (row) => [row.message?.stream],
  request: (row) => [row.message?.request],
};
const MOST_CHOICES = 2000;
const FIRST_FACTS = ["at", "cause", "effect", "replay"];

/**
 * Indents JSON without parsing it, which would round large numbers and drop repeated keys.
 * @param {string} text
 */
function indented(text) {
  if (!/^\s*[[{]/.test(text)) return text;
  let depth = 0;
  const newline = () => `\n${"  ".repeat(Math.max(0, Math.min(depth, 40)))}`;
  return text.replace(/"(?:[^"\\]|\\.)*"|\{\}|\[\]|[{}[\],:]|\s+/g, (token) => {
    if (token === "{" || token === "[") depth++;
    if (token === "}" || token === "]") depth--;
    if (token.length > 1 && token.trim()) return token;
    if (token === ":") return ": ";
    if (token === "}" || token === "]") return newline() + token;
    return token.trim() && token + newline();
  });
}

/** @param {Row} row */
function inspect(row) {
  const inspector = byId("inspector");
  const close = element("button", "", "Close");
  close.addEventListener("click", () => (inspector.hidden = true));
  const { message } = row;
  const facts = {
    time: row.time,
    [message ? "from" : "node"]: row.node,
    to: message?.to,
    stream: message?.stream,
    request: message?.request,
    rule: message?.rule,
  };
  /** @type {[string, string[]][]} */
  const known = Object.entries(facts).flatMap(([name, value]) => (value ? [[name, [value]]] : []));
  inspector.replaceChildren(close, element("h4", "", row.label), definitions(known));
  if (message) {
    const headers = message.headers.map(([name, value]) => `${name}: ${value}`).join("\n");
    const rest = message.omitted ? `\n... ${message.omitted} more bytes` : "";
    inspector.append(element("pre", "", headers), element("pre", "", indented(message.body) + rest));
  }
  inspector.hidden = false;
}

/**
 * @param {Row[]} rows
 * @param {string} name
 */
function choices(rows, name) {
  return [...new Set(rows.flatMap(FILTERS[name]))].flatMap((value) => (value ? [value] : []));
}

/**
 * @param {Row[]} rows
 * @param {Diagram[]} diagrams
 */
function showFilters(rows, diagrams) {
  const selects = Object.keys(FILTERS).map((name) => {
    const options = choices(rows, name).slice(0, MOST_CHOICES).map((value) => new Option(value, value));
    return Object.assign(element("select", "", new Option("all", ""), ...options), { name });
  });
  /** @param {Row} row */
  const wanted = (row) => selects.every(({ name, value }) => !value || FILTERS[name](row).includes(value));
  const apply = () => diagrams.forEach((diagram) => diagram.filter(wanted));
  const labels = selects.map((select) => element("label", "", select.name, select));
  byId("filters").replaceChildren(...labels, element("span", "", "Click a message, or use the arrow keys."));
  byId("filters").onchange = apply;
  apply();
}

/** @param {Entry} entry */
function showStory(entry) {
  const heading = element("strong", entry.heading, `${entry.heading} ${entry.title}`);
  const first = entry.facts.filter(([name]) => FIRST_FACTS.includes(name));
  const rest = entry.facts.filter(([name]) => !FIRST_FACTS.includes(name));
  const summary = element("summary", "", rest.map(([name]) => name).join(", "));
  const more = Object.assign(element("details", "", summary, definitions(rest)), {
    hidden: rest.length === 0,
    open: !first.some(([name]) => name === "effect"),
  });
  byId("story").replaceChildren(element("h2", "", heading, `: ${entry.message}`), definitions(first), more);
}

/** @param {number} index */
function showEntry(index) {
  const entry = report.entries[index];
  [...byId("findings").children].forEach((button, at) => (button.ariaPressed = String(at === index)));
  byId("inspector").hidden = true;
  showStory(entry);
  const rows = entry.runs.flatMap((run) => run.rows);
  const lanes = [...new Set(entry.runs.flatMap((run) => run.lanes))];
  // Steps of the golden ratio keep neighbouring streams far apart. Red is for findings.
  const hues = new Map(choices(rows, "stream").map((stream, at) => [stream, 50 + ((165 + at * 167) % 270)]));
  /** @param {string} stream */
  const colorOf = (stream) => `hsl(${hues.get(stream) ?? 215} 70% var(--lightness))`;
  const diagrams = entry.runs.map((run) => new Diagram(run, lanes, colorOf, inspect));
  byId("runs").replaceChildren(...diagrams.map((diagram) => diagram.root));
  showFilters(rows, diagrams);
}

byId("footer").textContent = report.footer;
report.entries.forEach((entry, index) => {
  const button = element("button", entry.heading, entry.title);
  button.addEventListener("click", () => showEntry(index));
  byId("findings").append(button);
});
document.addEventListener("keydown", ({ key }) => (byId("inspector").hidden ||= key === "Escape"));
if (report.entries.length > 0) showEntry(0);
else byId("coverage").setAttribute("open", "");
