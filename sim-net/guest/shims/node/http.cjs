// The two places where Node's HTTP server reads the real clock.
'use strict';

const host = require('./host.cjs');
const { wallClock } = require('./clocks.cjs');
const { binding, define, internal } = require('./internals.cjs');

/** @typedef {import('./internals.cjs').Internal} Internal */

const RealDate = Date;

/** @type {WeakMap<object, {since: number, answered: number}>} Sockets with a request under way. */
const unfinished = new WeakMap();

/**
 * The parsers whose request has taken too long to arrive. A request is timed from the first of
 * the server's periodic checks that sees it, so it may expire one check late, and never early.
 * @this {Internal}
 * @param {number} headersTimeout
 * @param {number} requestTimeout
 */
function expired(headersTimeout, requestTimeout) {
  return this.active().filter((/** @type {Internal} */ { socket, incoming }) => {
    let seen = unfinished.get(socket);
    // Once more has been answered, this is a later request on the same connection.
    if (seen === undefined || seen.answered !== socket.bytesWritten) {
      seen = { since: host.time.now, answered: socket.bytesWritten };
      unfinished.set(socket, seen);
    }
    const elapsed = (host.time.now - seen.since) / 1000;
    const hasHeaders = Boolean(incoming) && !incoming.complete;
    return [hasHeaders ? 0 : headersTimeout, requestTimeout].some((limit) => limit > 0 && elapsed >= limit);
  });
}

function install() {
  const utcDate = () => new RealDate(wallClock()).toUTCString();
  Object.assign(internal('http'), { utcDate, utcDateHeader: () => `Date: ${utcDate()}\r\n` });
  define(binding('http_parser').ConnectionsList.prototype, 'expired', expired);
}

module.exports = { install };
