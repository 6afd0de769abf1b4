// One run as a sequence diagram. Only the rows in view exist, so any length stays quick.
/* global element, shape */
/* exported Diagram */

/**
 * @typedef {object} WireMessage
 * @property {number} id
 * @property {string} to
 * @property {string} stream
 * @property {?string} request
 * @property {[string, string][]} headers
 * @property {string} body
 * @property {number} omitted
 * @property {?string} rule
 *
 * @typedef {object} Row
 * @property {string} time
 * @property {string} kind
 * @property {string} node
 * @property {string} label
 * @property {boolean} [marked] Whether the runs part here.
 * @property {string} [idle] How long nothing happened before.
 * @property {WireMessage} [message]
 *
 * @typedef {{name: string, lanes: string[], rows: Row[]}} Run
 */

const ROW_HEIGHT = 22;
const FIRST_LANE = 106;

class Diagram {
  /**
   * @param {Run} run
   * @param {string[]} lanes
   * @param {(stream: string) => string} colorOf
   * @param {(row: Row) => void} inspect
   */
  constructor(run, lanes, colorOf, inspect) {
    this.run = run;
    this.colorOf = colorOf;
    this.inspect = inspect;
    /** @type {Row[]} */
    this.rows = [];
    /** @type {Map<number, {sent: number, arrived?: number}>} The rows of slow messages. */
    this.flights = new Map();
    this.selected = -1;

    const spacing = Math.max(36, Math.min(78, 300 / lanes.length));
    this.laneX = new Map(lanes.map((lane, index) => [lane, FIRST_LANE + index * spacing]));
    this.labelX = FIRST_LANE + (lanes.length - 1) * spacing + 24;
    const header = element("div", "lanes");
    for (const [lane, x] of this.laneX) {
      header.appendChild(element("span", "", lane)).style.left = `${x}px`;
    }
    this.canvas = element("div", "canvas");
    this.canvas.style.minWidth = `${this.labelX + 240}px`;
    this.viewport = element("div", "viewport", this.canvas);
    Object.assign(this.viewport, { tabIndex: 0, role: "listbox", ariaLabel: run.name });
    this.viewport.addEventListener("scroll", () => {
      header.style.marginLeft = `${-this.viewport.scrollLeft}px`;
      this.draw();
    });
    this.viewport.addEventListener("keydown", (event) => this.press(event));
    new ResizeObserver(() => this.draw()).observe(this.viewport);
    this.root = element("section", "run", element("h3", "", run.name), header, this.viewport);
  }

  /** @param {(row: Row) => boolean} wanted */
  filter(wanted) {
    this.rows = [];
    this.flights.clear();
    for (const row of this.run.rows.filter(wanted)) {
      if (row.idle) this.rows.push({ time: "", kind: "gap", node: "", label: `${row.idle} pass` });
      const id = row.message?.id ?? -1;
      if (row.kind === "sending") this.flights.set(id, { sent: this.rows.length });
      const flight = row.kind === "arrival" && this.flights.get(id);
      if (flight) flight.arrived = this.rows.length;
      this.rows.push(row);
    }
    this.selected = -1;
    this.canvas.style.height = `${this.rows.length * ROW_HEIGHT}px`;
    const start = this.rows.findIndex((row) => row.marked || row.kind === "departure");
    this.viewport.scrollTop = (start - 3) * ROW_HEIGHT;
    this.draw();
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const page = Math.floor(this.viewport.clientHeight / ROW_HEIGHT);
    const all = this.rows.length;
    /** @type {Record<string, number | undefined>} */
    const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: all, Home: -all };
    const step = steps[event.key];
    if (step === undefined || all === 0) return;
    event.preventDefault();
    const from = this.selected < 0 ? Math.floor(this.viewport.scrollTop / ROW_HEIGHT) - 1 : this.selected;
    this.select(Math.max(0, Math.min(all - 1, from + step)));
  }

  /** @param {number} index */
  select(index) {
    this.selected = index;
    const top = index * ROW_HEIGHT;
    const lowest = top + ROW_HEIGHT - this.viewport.clientHeight;
    this.viewport.scrollTop = Math.min(top, Math.max(lowest, this.viewport.scrollTop));
    this.draw();
    this.inspect(this.rows[index]);
  }

  draw() {
    const first = Math.max(0, Math.floor(this.viewport.scrollTop / ROW_HEIGHT) - 5);
    const end = Math.min(this.rows.length, first + Math.ceil(this.viewport.clientHeight / ROW_HEIGHT) + 11);
    /** @param {number} index */
    const y = (index) => (index - first + 0.5) * ROW_HEIGHT;
    const picture = shape("svg", { width: this.labelX, height: 1, "aria-hidden": "true" });
    picture.style.top = `${first * ROW_HEIGHT}px`;
    for (const x of this.laneX.values()) {
      picture.append(shape("line", { class: "lane", x1: x, x2: x, y1: 0, y2: y(end) }));
    }
    const lines = [];
    for (let index = first; index < end; index++) {
      const row = this.rows[index];
      lines.push(this.line(row, index));
      const x = this.laneX.get(row.node);
      if (row.kind === "message") picture.append(this.arrow(row, y(index), y(index)));
      else if (x && !row.message) picture.append(shape("circle", { cx: x, cy: y(index), r: 3.5 }));
    }
    for (const { sent, arrived } of this.flights.values()) {
      if (sent >= end || (arrived ?? sent) < first) continue;
      picture.append(this.arrow(this.rows[sent], y(sent), arrived === undefined ? null : y(arrived)));
    }
    this.canvas.replaceChildren(...lines, picture);
  }

  /**
   * @param {Row} row
   * @param {number} index
   */
  line(row, index) {
    const name = element("span", "", row.label);
    const label = element("span", "label", name);
    label.style.left = `${this.labelX}px`;
    if (row.message) {
      name.style.color = this.colorOf(row.message.stream);
      label.append(element("span", "stream", `  ${row.message.stream}`));
      if (row.message.rule) label.append(element("span", "rule", `  ! ${row.message.rule}`));
    }
    const classes = `row ${row.kind}${row.marked ? " marked" : ""}`;
    const line = element("div", classes, element("span", "time", row.time), label);
    Object.assign(line, { role: "option", ariaSelected: String(index === this.selected), title: row.label });
    line.style.top = `${index * ROW_HEIGHT}px`;
    line.addEventListener("click", () => this.select(index));
    return line;
  }

  /**
   * @param {Row} row
   * @param {number} y1
   * @param {?number} arrival Null for a message that never arrives.
   */
  arrow(row, y1, arrival) {
    const x1 = this.laneX.get(row.node) ?? 0;
    const to = this.laneX.get(row.message?.to ?? "") ?? 0;
    const [x2, y2] = arrival === null ? [(x1 + to) / 2, y1] : [to, arrival];
    const group = shape("g", {});
    group.style.color = this.colorOf(row.message?.stream ?? "");
    const kind = arrival === null ? "lost" : y1 === y2 ? "" : "slow";
    const turn = (Math.atan2(y2 - y1, x2 - x1) * 180) / Math.PI;
    const head = { points: "0,0 -9,-4 -9,4", transform: `translate(${x2} ${y2}) rotate(${turn})` };
    group.append(shape("line", { class: kind, x1, y1, x2, y2 }));
    group.append(arrival === null ? shape("circle", { cx: x2, cy: y2, r: 3 }) : shape("polygon", head));
    return group;
  }
}
