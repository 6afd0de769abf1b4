// The event loop, with libuv's phases: timers, input, immediates, closing.
//
// Nothing of the program's keeps the real loop alive, so Node announces `beforeExit` whenever the
// real loop is empty. That is where this loop runs. It yields to the real one between turns and
// for each operation of the thread pool, and is resumed when that has drained: real work never
// races with the program.
'use strict';

const channel = require('./channel.cjs');
const compileCache = require('./compile-cache.cjs');
const host = require('./host.cjs');
const signals = require('./signals.cjs');
const timers = require('./timers.cjs');
const { binding, intercept, internal, privateProcess } = require('./internals.cjs');

/**
 * @typedef {import('./host.cjs').HostEvent} HostEvent
 * @typedef {{onEvent: (event: HostEvent) => void, keepsAlive: () => boolean}} Receiver
 */

// Indexes into the binding's `immediateInfo`.
const IMMEDIATES = 0;
const REFERENCED_IMMEDIATES = 1;

const timersBinding = binding('timers');
const { immediateInfo } = timersBinding;
// Once V8 has optimised a call to these, it aborts without the right receiver.
const scheduleRealTimer = timersBinding.scheduleTimer.bind(timersBinding);
const referenceRealImmediates = timersBinding.toggleImmediateRef.bind(timersBinding);
const referenceRealTimer = timersBinding.toggleTimerRef.bind(timersBinding);
const { triggerUncaughtException } = binding('errors');
const runTicks = privateProcess._tickCallback;
const { processImmediate, processTimers } = internal('timers').getTimerCallbacks(runTicks);

/** @type {Map<number, Receiver>} The open handles. */
const receivers = new Map();
/** @type {Set<object>} Anything else that keeps the process running. */
const holds = new Set();
/** @type {(() => void)[]} */
const deferred = [];
/** @type {{start: () => void, at: number}[]} Work for the thread pool, and when it may start. */
let realWork = [];

/** Gives the real loop one more round, after which Node announces `beforeExit` again. */
function spinRealLoop() {
  scheduleRealTimer(0);
  referenceRealTimer(true);
}

/** @param {() => void} callback Runs at the end of this turn, or else of the next. */
function defer(callback) {
  deferred.push(callback);
}

/**
 * @param {() => void} start Starts real work in a later turn; nothing else runs until it is done.
 * @param {number} delay In microseconds.
 */
function runAlone(start, delay) {
  realWork.push({ start, at: host.time.now + delay });
}

function takeDueWork() {
  const due = realWork.filter(({ at }) => at <= host.time.now);
  realWork = realWork.filter(({ at }) => at > host.time.now);
  return due;
}

function nextDeadline() {
  const next = realWork.reduce((earliest, { at }) => Math.min(earliest, at), timers.nextDeadline() ?? Infinity);
  return next === Infinity ? null : next;
}

/**
 * @param {() => void} callback
 * @returns {boolean} False if it threw, and the program handled that.
 */
function attempt(callback) {
  try {
    callback();
    return true;
  } catch (error) {
    triggerUncaughtException(error, false);
    return false;
  }
}

/** @param {() => void} callback Works through a queue, and resumes it if called again after a throw. */
function drain(callback) {
  while (!attempt(callback));
}

/** @param {() => void} callback */
function step(callback) {
  attempt(callback);
  drain(runTicks);
}

/** @param {HostEvent} event */
function dispatch(event) {
  if (event.event === 'signal') return signals.deliver(event.signal);
  const receiver = receivers.get(event.id);
  if (receiver !== undefined) receiver.onEvent(event);
  else if (event.event === 'accepted') host.notify({ op: 'reset', id: event.as });
}

function hasWork() {
  return immediateInfo[REFERENCED_IMMEDIATES] > 0 || deferred.length > 0 || realWork.some(({ at }) => at <= host.time.now);
}

function isAlive() {
  if (hasWork() || realWork.length > 0 || timers.keepAlive() || holds.size > 0) return true;
  for (const receiver of receivers.values()) if (receiver.keepsAlive()) return true;
  return false;
}

function runTimers() {
  if (timers.areDue()) step(() => drain(() => timers.run(processTimers)));
}

/** A process that was held up finds both ready. Which it sees first depends on where it was held. */
function inputGoesFirst() {
  if (!timers.areDue() || host.inbox.length === 0) return false;
  return host.call({ op: 'choose', among: ['timers', 'input'] }).index === 1;
}

function* turn() {
  const isBusy = hasWork() || host.inbox.length > 0;
  if (!isBusy) compileCache.saveOnce();
  host.wait(isBusy ? host.time.now : nextDeadline());

  const timersGoLast = inputGoesFirst();
  if (!timersGoLast) runTimers();
  // One at a time, since a callback that blocks may be waiting for a later one.
  for (let left = host.inbox.length; left > 0; left--) {
    const event = host.inbox.shift();
    if (event !== undefined) step(() => dispatch(event));
  }
  for (const { start } of takeDueWork()) {
    step(start);
    yield;
  }
  if (immediateInfo[IMMEDIATES] > 0) step(() => drain(processImmediate));
  for (const callback of deferred.splice(0)) step(callback);
  if (timersGoLast) runTimers();
  yield;
}

/** @param {() => void} announceExit */
function* run(announceExit) {
  do {
    while (isAlive()) yield* turn();
    step(announceExit);
    yield;
  } while (isAlive());
}

function install() {
  // The real loop must neither run immediates nor stay awake for them.
  timersBinding.toggleImmediateRef = () => {};
  // Native code, such as HTTP/2's, still wakes it for immediates. 0 tells the real timer to rest.
  timersBinding.setupTimers(
    () => referenceRealImmediates(false),
    () => 0,
  );

  const { emit } = privateProcess;
  const loop = run(() => emit.call(process, 'beforeExit', process.exitCode ?? 0));
  let isRunning = false;
  intercept(process, 'emit', (original, values) => {
    if (values[0] !== 'beforeExit' || isRunning) return original(...values);
    isRunning = true;
    const { done } = loop.next();
    isRunning = false;
    // Node now exits by itself, with a status that only it knows (an unsettled `await` makes 13).
    if (done) channel.flush();
    else spinRealLoop();
    return true;
  });
}

module.exports = { defer, holds, install, receivers, runAlone };
