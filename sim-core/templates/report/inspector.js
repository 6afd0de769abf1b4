// The panel that shows the selected event in full.
/* global element, button, byId, definitions */
/* exported inspect */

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

/**
 * @param {Row} row
 * @param {string} run The name of the run that has the row.
 * @param {() => void} close
 */
function inspect(row, run, close) {
  const { message } = row;
  const facts = {
    run,
    time: row.time,
    [message ? "from" : "node"]: row.node,
    to: message?.to,
    stream: message?.stream,
    request: message?.request,
    breaks: message?.rule,
  };
  /** @type {Fact[]} */
  const known = Object.entries(facts).flatMap(([name, value]) => (value ? [[name, [value]]] : []));
  const inspector = byId("inspector");
  inspector.replaceChildren(button("Close", close), element("h4", "", row.label), definitions(known));
  if (message) {
    const headers = message.headers.map(([name, value]) => `${name}: ${value}`).join("\n");
    const rest = message.omitted ? `\n... ${message.omitted} more bytes` : "";
    inspector.append(element("pre", "", headers), element("pre", "", indented(message.body) + rest));
  }
  inspector.hidden = false;
  inspector.scrollTop = 0;
}
