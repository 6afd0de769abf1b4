// The guest's view of the host: the time, the events not yet handled, and the calls.
'use strict';

const channel = require('./channel.cjs');

/**
 * @typedef {[host: string, port: number]} Address
 * @typedef {{version: number, now: number, epoch: number, seed: string, pid: number, host: string,
 *   env: Record<string, string>}} Start
 * @typedef {{event: 'data', id: number, data: string}
 *   | {event: 'end' | 'writable', id: number}
 *   | {event: 'failed', id: number, error: string}
 *   | {event: 'connected', id: number, local: Address, peer: Address}
 *   | {event: 'accepted', id: number, as: number, local: Address, peer: Address}
 *   | {event: 'resolved', id: number, addresses: string[]}
 *   | {event: 'exited', id: number, code: number | null, signal: string | null}
 *   | {event: 'signal', id?: undefined, signal: string}} HostEvent
 * @typedef {{op: string} & Record<string, unknown>} Message
 * @typedef {{now: number, events: HostEvent[], written: number, local: Address, pid: number,
 *   index: number, delay: number, parent: number, caller?: boolean, error?: string, data: string,
 *   only: string[] | null, skip: string[], seed?: string}} Reply The fields of every call's reply.
 */

const VERSION = 2;
const MOST_BYTES_IN_A_MESSAGE = 1 << 16;
/** A loop that spins on the clock ends a turn after this many readings, so that time can pass. */
const READINGS_IN_A_TURN = 1000;

/** Microseconds: the present and the process's start since the run began, and the wall clock then. */
const time = { now: 0, started: 0, epoch: 0 };
/** @type {HostEvent[]} */
const inbox = [];
let readings = 0;
let lastId = 2;

/**
 * Blocks until the run begins.
 * @returns {Start}
 */
function start() {
  const message = /** @type {Start} */ (channel.receive());
  if (message.version !== VERSION) unsupported(`version ${message.version} of the lockstep protocol`, 'reinstall');
  Object.assign(time, { now: message.now, started: message.now, epoch: message.epoch });
  return message;
}

/** A handle's number. */
function freshId() {
  return ++lastId;
}

/** @param {Message} message */
function notify(message) {
  channel.send(message);
}

/**
 * @param {Message} message
 * @returns {Reply}
 */
function call(message) {
  channel.send(message);
  channel.flush();
  return /** @type {Reply} */ (channel.receive());
}

/**
 * Lets time pass until `until` or an event, which joins the inbox.
 * @param {number | null} until
 */
function wait(until) {
  const reply = call({ op: 'wait', until });
  time.now = reply.now;
  readings = 0;
  for (const event of reply.events) inbox.push(event);
}

/**
 * Blocks synchronous code for the first event that `matches`, and leaves the others to the loop.
 * @param {(event: HostEvent) => boolean} matches
 * @param {number | null} until
 * @returns {HostEvent | undefined} Nothing if `until` came first.
 */
function waitFor(matches, until) {
  for (;;) {
    const index = inbox.findIndex(matches);
    if (index >= 0) return inbox.splice(index, 1)[0];
    if (until !== null && time.now >= until) return undefined;
    wait(until);
  }
}

/** The present, as the program reads it. */
function readClock() {
  if (++readings >= READINGS_IN_A_TURN) wait(time.now);
  return time.now;
}

/** Starts the count afresh, so that a test is not charged for those before it. */
function forgetReadings() {
  readings = 0;
}

/**
 * Writes what fits. If that is not all and there is no error, a `writable` event follows.
 * @param {number} id
 * @param {Buffer} bytes
 * @returns {{written: number, error?: string}}
 */
function write(id, bytes) {
  let written = 0;
  while (written < bytes.length) {
    const piece = bytes.subarray(written, written + MOST_BYTES_IN_A_MESSAGE);
    const reply = call({ op: 'write', id, data: piece.toString('base64') });
    if (reply.error !== undefined) return { written, error: reply.error };
    written += reply.written;
    if (reply.written < piece.length) break;
  }
  return { written };
}

/**
 * Blocks until everything is written.
 * @param {number} id
 * @param {Buffer} bytes
 * @returns {string | undefined} The error, if any.
 */
function writeAll(id, bytes) {
  let { written, error } = write(id, bytes);
  if (error !== undefined || written === bytes.length) return error;
  while (error === undefined && written < bytes.length) {
    waitFor((event) => event.id === id && event.event === 'writable', null);
    const more = write(id, bytes.subarray(written));
    written += more.written;
    error = more.error;
  }
  // A stream on the same handle may have been waiting for the event that was taken here.
  inbox.push({ event: 'writable', id });
  return error;
}

/** @param {string} line Text for the guest's log alone. */
function log(line) {
  notify({ op: 'log', data: Buffer.from(`${line}\n`).toString('base64') });
}

/**
 * Ends the run, because the program did something that cannot be simulated.
 * @param {string} what
 * @param {string} [advice] Without it, the host gives its own.
 * @returns {never}
 */
function unsupported(what, advice) {
  notify({ op: 'unsupported', what, advice });
  channel.flush();
  for (;;) channel.receive();
}

/**
 * Ends the process.
 * @param {{code: number} | {signal: string}} status
 * @returns {never}
 */
function exit(status) {
  notify({ op: 'exit', ...status });
  channel.flush();
  return channel.halt('code' in status ? status.code : 0);
}

module.exports = {
  call,
  exit,
  forgetReadings,
  freshId,
  inbox,
  log,
  notify,
  readClock,
  start,
  time,
  unsupported,
  wait,
  waitFor,
  write,
  writeAll,
};
