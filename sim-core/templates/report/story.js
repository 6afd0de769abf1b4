// The page's text: a finding in words, and the account of what was tested.
/* global element, button, definitions */
/* exported story, overview */

/** Facts that are folded away when an effect and a diagram already explain the finding. */
const MINOR_FACTS = ["input", "detail", "also", "saved"];
/** Lines that are no longer than this fit the columns of a list. */
const LONGEST_ITEM = 44;

/** @param {string} command */
function replay(command) {
  const code = Object.assign(element("code", "", command), { tabIndex: 0 });
  const status = Object.assign(element("span", "status"), { role: "status" });
  const copy = button("Copy", async () => {
    try {
      await navigator.clipboard.writeText(command);
      status.textContent = "Copied";
    } catch {
      // Browsers keep the clipboard from a page that is served over plain HTTP, or framed.
      getSelection()?.selectAllChildren(code);
      status.textContent = "Selected: copy it with your keyboard";
    }
  });
  return element("span", "", code, " ", copy, " ", status);
}

/**
 * @param {Entry} entry
 * @returns {HTMLElement[]}
 */
function story(entry) {
  const isExplained = entry.runs.length > 0 && entry.facts.some(([name]) => name === "effect");
  const folded = entry.facts.filter(([name]) => isExplained && MINOR_FACTS.includes(name));
  const shown = entry.facts.filter((fact) => !folded.includes(fact));
  if (entry.replay) shown.push(["replay", [replay(entry.replay)]]);
  const heading = element("strong", entry.heading, `${entry.heading} ${entry.title}`);
  /** @type {HTMLElement[]} */
  const parts = [element("h2", "", heading, `: ${entry.message}`), definitions(shown)];
  if (folded.length > 0) {
    const summary = element("summary", "", `More: ${folded.map(([name]) => name).join(", ")}`);
    parts.push(element("details", "", summary, definitions(folded)));
  }
  if (entry.undrawn) {
    const advice = "To draw it, run the replay command and ask for a report.";
    parts.push(element("p", "", `This report has no trace of the run. ${advice}`));
  }
  return parts;
}

/**
 * A section of "What was tested". Lists of short names are set in columns.
 * @param {[string, [string, string[]][]]} section
 */
function overview([title, facts]) {
  /** @param {string[]} lines */
  const arranged = (lines) => {
    if (lines.length < 4 || lines.some((line) => line.length > LONGEST_ITEM)) return lines;
    const list = element("ul", "columns");
    lines.forEach((line) => list.append(element("li", "", line)));
    return [list];
  };
  const list = definitions(facts.map(([name, lines]) => [name, arranged(lines)]));
  return element("section", "overview", element("h2", "", title), list);
}
