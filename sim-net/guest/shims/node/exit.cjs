// The ways in which a process ends before its event loop does.
'use strict';

const { inspect } = require('node:util');
const host = require('./host.cjs');
const { intercept, privateProcess } = require('./internals.cjs');

/** Node's status when a handler of uncaught exceptions throws. */
const HANDLER_FAILED = 7;

/**
 * Node would print to the real descriptor, where a parent in the simulation cannot read it.
 * @param {unknown} error
 * @param {number} code
 * @returns {never}
 */
function die(error, code) {
  const text = typeof error === 'string' ? error : inspect(error);
  host.writeAll(2, Buffer.from(`${text}\n\nNode.js ${process.version}\n`));
  return host.exit({ code: code & 0xff });
}

function install() {
  privateProcess.reallyExit = (/** @type {unknown} */ code) => host.exit({ code: Number(code) & 0xff });
  process.abort = () => host.exit({ signal: 'SIGABRT' });
  intercept(process, '_fatalException', (original, values) => {
    let isHandled;
    try {
      isHandled = original(...values);
    } catch (error) {
      die(error, HANDLER_FAILED);
    }
    return isHandled || die(values[0], Number(process.exitCode ?? 1));
  });
}

module.exports = { install };
