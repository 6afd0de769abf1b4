// Node keeps its timers in lists of its own, under one timer of libuv's. This replaces that one,
// and tells the host about those that the program sets.
'use strict';

const host = require('./host.cjs');
const stack = require('./stack.cjs');
const { binding, intercept, internal } = require('./internals.cjs');

/** @typedef {{_idleTimeout: number, _destroyed: boolean}} Timeout */

/** The modules through which a program asks for a timer. Any other sets timers for its own upkeep. */
const TIMER_INTERFACES =
  /^node:(timers|timers\/promises|net|_http_\w+|internal\/(timers|abort_controller|stream_base_commons|per_context\/primordials))$/;

const timersBinding = binding('timers');

/** @type {number | null} The millisecond in which Node wants its lists looked at. */
let due = null;
/** @type {WeakMap<Timeout, {id: number, stack: string[]} | null>} `null` for Node's own. */
const origins = new WeakMap();
let lastId = 0;

function milliseconds() {
  return Math.floor(host.time.now / 1000);
}

/** Whether a referenced timer is pending. */
function keepAlive() {
  return timersBinding.timeoutInfo[0] > 0;
}

function areDue() {
  return due !== null && due <= milliseconds();
}

/** libuv sleeps for whole milliseconds from wherever in a millisecond it is. */
function nextDeadline() {
  return due === null ? null : due * 1000 + (host.time.now % 1000);
}

/** @param {(now: number) => number} processTimers Returns the next expiry, negated if unreferenced, or 0. */
function run(processTimers) {
  due = Math.abs(processTimers(milliseconds())) || null;
}

function findOrigin() {
  const frames = stack.capture();
  const caller = frames.find((frame) => !TIMER_INTERFACES.test(stack.fileOf(frame)));
  if (caller === undefined || !stack.isProgram(caller)) return null;
  return { id: ++lastId, stack: stack.places(frames) };
}

/** @param {Timeout} timer A new one, or one that repeats or was refreshed. */
function reportSet(timer) {
  if (!origins.has(timer)) origins.set(timer, findOrigin());
  const origin = origins.get(timer);
  if (origin) host.notify({ op: 'timer', ...origin, at: host.time.now + Math.trunc(timer._idleTimeout) * 1000 });
}

/** @param {Timeout} timer Node marks a cancelled timer before it takes it off its list. */
function reportRemoved(timer) {
  const origin = origins.get(timer);
  if (origin) host.notify({ op: timer._destroyed ? 'cleared' : 'fired', id: origin.id });
}

function install() {
  timersBinding.getLibuvNow = milliseconds;
  timersBinding.toggleTimerRef = () => {};
  timersBinding.scheduleTimer = (/** @type {number} */ delay) => {
    due = milliseconds() + delay;
  };

  // Every kind of timer passes through these lists, whichever function made it.
  const lists = internal('linkedlist');
  intercept(lists, 'append', (append, [list, timer]) => {
    reportSet(timer);
    append(list, timer);
  });
  intercept(lists, 'remove', (remove, [timer]) => {
    reportRemoved(timer);
    remove(timer);
  });
}

module.exports = { areDue, install, keepAlive, nextDeadline, run };
