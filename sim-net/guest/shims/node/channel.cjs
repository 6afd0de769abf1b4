// Lines of JSON over the blocking socket to the host.
'use strict';

const { readSync, writeSync } = require('node:fs');
const { privateProcess } = require('./internals.cjs');

// Taken now, because tests replace these with spies.
const { parse, stringify } = JSON;
const { reallyExit } = privateProcess;

const NEWLINE = 10;
/** Notices are sent early once this many characters wait. */
const MOST_UNSENT = 1 << 16;

const descriptor = Number(process.env.SIM_GUEST_FD);
delete process.env.SIM_GUEST_FD;

const scratch = Buffer.allocUnsafeSlow(1 << 17);
let unread = scratch.subarray(0, 0);
let unsent = '';

/**
 * Ends the process without running any more of the program.
 * @param {number} code
 * @returns {never}
 */
function halt(code) {
  return /** @type {never} */ (reallyExit(code));
}

/**
 * Moves some bytes, and halts if the host has gone.
 * @param {() => number} transfer
 * @returns {number}
 */
function orHalt(transfer) {
  for (;;) {
    try {
      return transfer() || halt(0);
    } catch (error) {
      // The program's own stack overflow can strike here too, and is not ours to swallow.
      const { code, syscall } = /** @type {NodeJS.ErrnoException} */ (error);
      if (syscall === undefined) throw error;
      if (code !== 'EINTR') halt(0);
    }
  }
}

function flush() {
  const bytes = Buffer.from(unsent);
  unsent = '';
  for (let sent = 0; sent < bytes.length; ) {
    sent += orHalt(() => writeSync(descriptor, bytes, sent));
  }
}

/**
 * Queues a message. It leaves with the next `flush` at the latest.
 * @param {object} message
 */
function send(message) {
  unsent += `${stringify(message)}\n`;
  if (unsent.length > MOST_UNSENT) flush();
}

/**
 * Blocks for the host's next message.
 * @returns {unknown}
 */
function receive() {
  const pieces = [];
  let end;
  while ((end = unread.indexOf(NEWLINE)) < 0) {
    if (unread.length > 0) pieces.push(Buffer.from(unread));
    const count = orHalt(() => readSync(descriptor, scratch, 0, scratch.length, null));
    unread = scratch.subarray(0, count);
  }
  pieces.push(unread.subarray(0, end));
  unread = unread.subarray(end + 1);
  return parse(Buffer.concat(pieces).toString());
}

module.exports = { flush, halt, receive, send };
