// The verdict, and the choice between the findings and what was tested.
/* global element, button, byId, Diagram, inspect, choices, showFilters, story, overview */

/**
 * @typedef {object} Entry A finding, or the trace of a single seed.
 * @property {string} heading
 * @property {string} title
 * @property {string} message
 * @property {Fact[]} facts
 * @property {string} [replay]
 * @property {Run[]} runs
 * @property {boolean} [undrawn] Whether a replay would draw a run that this report lacks.
 *
 * @typedef {{heading: string, counts: string, remarks: string[]}} Verdict
 */

/** @type {{verdict: Verdict, sections: [string, [string, string[]][]][], entries: Entry[]}} */
const report = JSON.parse(byId("data").textContent ?? "");

/** The style sheet has this many colours for streams. Further streams use them again. */
const STREAM_COLORS = 6;

/** @type {Diagram[]} */
let diagrams = [];

/** @param {Verdict} verdict */
function showVerdict({ heading, counts, remarks }) {
  const line = element("p", "", element("strong", heading, heading), " ", counts);
  byId("verdict").replaceChildren(line, ...remarks.map((remark) => element("p", "remark", remark)));
}

function closeInspector() {
  const owner = diagrams.find((diagram) => diagram.selected >= 0);
  if (byId("inspector").contains(document.activeElement)) owner?.viewport.focus();
  byId("inspector").hidden = true;
  owner?.deselect();
}

/**
 * @param {string[]} streams
 * @param {(stream: string) => string} colorOf
 */
function showKey(streams, colorOf) {
  const items = [
    element("li", "departure", "delay or fault"),
    element("li", "marked", "where the runs differ"),
    element("li", "finding", "finding"),
    element("li", "rule", "! rule broken"),
    element("li", "", "streams:"),
  ];
  for (const stream of streams.slice(0, STREAM_COLORS)) {
    const item = element("li", "", `\u2192 ${stream}`);
    item.style.color = colorOf(stream);
    items.push(item);
  }
  const more = streams.length - STREAM_COLORS;
  if (more > 0) items.push(element("li", "", `and ${more} more in the same colours`));
  byId("key").replaceChildren(...(streams.length > 0 ? items : items.slice(0, 3)));
}

/** @param {Run[]} runs */
function showRuns(runs) {
  closeInspector();
  for (const id of ["filters", "workspace", "key"]) byId(id).hidden = runs.length === 0;
  const rows = runs.flatMap((run) => run.rows);
  const lanes = [...new Set(runs.flatMap((run) => run.lanes))];
  const streams = choices(rows, "stream");
  const colors = new Map(streams.map((stream, index) => [stream, index % STREAM_COLORS]));
  /** @param {string} stream */
  const colorOf = (stream) => `var(--stream-${colors.get(stream) ?? 0})`;
  /** @type {(row: Row, owner: Diagram) => void} */
  const onSelect = (row, owner) => {
    diagrams.forEach((diagram) => diagram.deselect());
    inspect(row, owner.run.name, closeInspector);
  };
  diagrams = runs.map((run) => new Diagram(run, lanes, colorOf, onSelect));
  byId("runs").replaceChildren(...diagrams.map((diagram) => diagram.root));
  showKey(streams, colorOf);
  showFilters(rows, (matches) => {
    closeInspector();
    diagrams.forEach((diagram) => diagram.filter(matches));
  });
}

/** @param {number} index That of an entry, or one past the last for what was tested. */
function showView(index) {
  [...byId("views").children].forEach((view, at) => (view.ariaPressed = String(at === index)));
  const entry = report.entries.at(index);
  byId("story").replaceChildren(...(entry ? story(entry) : report.sections.map(overview)));
  showRuns(entry?.runs ?? []);
}

showVerdict(report.verdict);
report.entries.forEach((entry, index) => {
  const view = button(entry.title, () => showView(index));
  view.prepend(element("span", entry.heading, entry.heading), " ");
  byId("views").append(view);
});
byId("views").append(button("What was tested", () => showView(report.entries.length)));
document.addEventListener("keydown", ({ key }) => key === "Escape" && closeInspector());
// A page with nothing but warnings opens on what was tested.
const opening = report.entries.findIndex((entry) => entry.heading !== "WARNING");
showView(opening < 0 ? report.entries.length : opening);
