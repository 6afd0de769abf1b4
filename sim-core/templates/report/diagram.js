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

const LINE_HEIGHT = 22;
const TIME_WIDTH = 72;
/** With less room than this beside the lanes, each label goes below its arrow. */
const NARROWEST_LABEL = 230;
/** A diagram opens this many rows above its cause, or above its finding if it has no cause. */
const ROWS_BEFORE_CAUSE = 3;
const ROWS_BEFORE_FINDING = 8;
const SPARE_ROWS = 5;

/**
 * Such a row is never filtered out, and its label wraps where others are cut.
 * @param {Row} row
 */
function isCauseOrFinding(row) {
  return ["departure", "outage", "finding"].includes(row.kind);
}

class Diagram {
  /** @type {Row[]} The rows that pass the filters. */
  rows = [];
  /** Where each row starts, and last where the diagram ends. */
  tops = [0];
  /** @type {Map<number, {sent: number, arrived?: number}>} The rows of slow messages. */
  flights = new Map();
  /** @type {Map<string, number>} */
  laneX = new Map();
  selected = -1;
  width = 0;
  areLabelsBelow = false;

  /**
   * @param {Run} run
   * @param {string[]} lanes
   * @param {(stream: string) => string} colorOf
   * @param {(row: Row, diagram: Diagram) => void} onSelect
   */
  constructor(run, lanes, colorOf, onSelect) {
    this.run = run;
    this.lanes = lanes;
    this.colorOf = colorOf;
    this.onSelect = onSelect;
    this.canvas = element("div", "canvas");
    this.viewport = element("div", "viewport", this.canvas);
    Object.assign(this.viewport, { tabIndex: 0, role: "listbox", ariaLabel: run.name });
    this.viewport.addEventListener("scroll", () => this.draw());
    this.viewport.addEventListener("keydown", (event) => this.press(event));
    new ResizeObserver(() => this.resize()).observe(this.viewport);
    this.empty = element("p", "empty", "No rows of this run match the filters.");
    const header = element("div", "lanes", ...lanes.map((lane) => element("span", "", lane)));
    this.root = element("section", "run", element("h3", "", run.name), header, this.empty, this.viewport);
  }

  /** @param {(row: Row) => boolean} matches */
  filter(matches) {
    this.rows = [];
    this.flights.clear();
    this.empty.hidden = this.run.rows.length === 0 || this.run.rows.some(matches);
    for (const row of this.run.rows.filter((it) => isCauseOrFinding(it) || matches(it))) {
      if (row.idle) this.rows.push({ time: "", kind: "gap", node: "", label: `${row.idle} pass` });
      const id = row.message?.id ?? -1;
      if (row.kind === "sending") this.flights.set(id, { sent: this.rows.length });
      const flight = row.kind === "arrival" && this.flights.get(id);
      if (flight) flight.arrived = this.rows.length;
      this.rows.push(row);
    }
    this.selected = -1;
    this.layOut();
    const start = this.rows.findIndex((row) => row.marked || isCauseOrFinding(row));
    const before = this.rows[start]?.kind === "finding" ? ROWS_BEFORE_FINDING : ROWS_BEFORE_CAUSE;
    this.viewport.scrollTop = this.tops[Math.max(0, start - before)];
    this.draw();
  }

  /** Fits the diagram to its width, so that it never scrolls sideways. */
  layOut() {
    this.width = this.viewport.clientWidth;
    const room = this.width - TIME_WIDTH;
    const longestName = Math.max(...this.lanes.map((lane) => lane.length));
    const preferred = Math.min(110, Math.max(56, longestName * 8 + 10));
    this.areLabelsBelow = room - preferred * this.lanes.length < NARROWEST_LABEL;
    const spacing = this.areLabelsBelow ? room / this.lanes.length : preferred;
    this.laneX = new Map(this.lanes.map((lane, index) => [lane, TIME_WIDTH + (index + 0.5) * spacing]));
    this.root.classList.toggle("below", this.areLabelsBelow);
    this.root.style.setProperty("--spacing", `${spacing}px`);
    this.root.style.setProperty("--label-x", `${TIME_WIDTH + spacing * this.lanes.length}px`);

    // Only the browser knows how high a wrapped label is, so those rows are all measured at once.
    const wrapped = new Map(this.rows.filter(isCauseOrFinding).map((row) => [row, this.line(row)]));
    this.canvas.replaceChildren();
    wrapped.forEach((line) => this.canvas.append(line));
    const usual = this.areLabelsBelow ? 2 * LINE_HEIGHT : LINE_HEIGHT;
    let top = 0;
    this.tops = [0, ...this.rows.map((row) => (top += wrapped.get(row)?.offsetHeight ?? usual))];
    this.canvas.style.height = `${top}px`;
  }

  /** Keeps the first row in view where it is, and the selected row in view. */
  resize() {
    if (this.viewport.clientWidth !== this.width) {
      const first = this.rowAt(this.viewport.scrollTop);
      this.layOut();
      this.viewport.scrollTop = this.tops[first];
    }
    if (this.selected >= 0) this.reveal(this.selected);
    this.draw();
  }

  /** @param {number} y */
  rowAt(y) {
    return Math.max(0, this.tops.findLastIndex((top, index) => top <= y && index < this.rows.length));
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const { scrollTop, clientHeight } = this.viewport;
    const first = this.rowAt(scrollTop);
    const page = Math.max(1, this.rowAt(scrollTop + clientHeight) - first);
    const all = this.rows.length;
    /** @type {Record<string, number | undefined>} */
    const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: all, Home: -all };
    const step = steps[event.key];
    if (step === undefined || all === 0) return;
    event.preventDefault();
    const from = this.selected < 0 ? first - 1 : this.selected;
    this.select(Math.max(0, Math.min(all - 1, from + step)));
  }

  /** @param {number} index */
  select(index) {
    this.onSelect(this.rows[index], this);
    this.selected = index;
    // The inspector may just have taken some of the width.
    this.resize();
    this.canvas.querySelector("[aria-selected=true]")?.scrollIntoView({ block: "nearest" });
  }

  deselect() {
    this.selected = -1;
    this.draw();
  }

  /** @param {number} index */
  reveal(index) {
    const lowest = this.tops[index + 1] - this.viewport.clientHeight;
    this.viewport.scrollTop = Math.min(this.tops[index], Math.max(lowest, this.viewport.scrollTop));
  }

  draw() {
    const { scrollTop, clientHeight } = this.viewport;
    const first = Math.max(0, this.rowAt(scrollTop) - SPARE_ROWS);
    const end = Math.min(this.rows.length, this.rowAt(scrollTop + clientHeight) + SPARE_ROWS);
    const lines = this.rows.slice(first, end).map((row, offset) => {
      const [line, index] = [this.line(row), first + offset];
      line.ariaSelected = String(index === this.selected);
      line.style.top = `${this.tops[index]}px`;
      line.addEventListener("click", () => this.select(index));
      return line;
    });
    this.canvas.replaceChildren(...lines, this.picture(first, end));
  }

  /**
   * The lanes and arrows of the rows from `first` up to `end`.
   * @param {number} first
   * @param {number} end
   */
  picture(first, end) {
    /** @param {number} index */
    const y = (index) => this.tops[index] - this.tops[first] + LINE_HEIGHT / 2;
    const picture = shape("svg", { width: this.width, height: 1, "aria-hidden": "true" });
    picture.style.top = `${this.tops[first]}px`;
    for (let index = first; index < end; index++) {
      const row = this.rows[index];
      // The lanes stop short of a label that is below its arrow.
      const y1 = y(index) - LINE_HEIGHT / 2;
      const y2 = this.areLabelsBelow ? y1 + LINE_HEIGHT : y(index + 1) - LINE_HEIGHT / 2;
      this.laneX.forEach((x) => picture.append(shape("line", { class: "lane", x1: x, x2: x, y1, y2 })));
      const cx = this.laneX.get(row.node);
      if (row.kind === "message") picture.append(this.arrow(row, y(index), y(index)));
      else if (cx && !row.message) picture.append(shape("circle", { cx, cy: y(index), r: 3.5 }));
    }
    for (const { sent, arrived } of this.flights.values()) {
      if (sent >= end || (arrived ?? sent) < first) continue;
      picture.append(this.arrow(this.rows[sent], y(sent), arrived === undefined ? null : y(arrived)));
    }
    return picture;
  }

  /** @param {Row} row */
  line(row) {
    const name = element("span", "", row.label);
    const label = element("span", "label", name);
    if (row.message) {
      name.style.color = this.colorOf(row.message.stream);
      if (row.message.rule) label.append(element("span", "rule", `  ! ${row.message.rule}`));
      label.append(element("span", "stream", `  ${row.message.stream}`));
    }
    const line = element("div", `row ${row.kind}`, element("span", "time", row.time), label);
    line.classList.toggle("marked", Boolean(row.marked));
    line.classList.toggle("wraps", isCauseOrFinding(row));
    return Object.assign(line, { role: "option", title: row.label });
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
