// TLS over simulated streams. Node's TLS layer needs a native stream beneath it, so it gets the kind
// that calls back into JavaScript.
'use strict';

const loop = require('./loop.cjs');
const { binding, errno, intercept } = require('./internals.cjs');
const { Stream } = require('./stream.cjs');

/** @typedef {import('./internals.cjs').Internal} Internal */

const { streamBaseState, kLastWriteWasAsync, kReadBytesOrError } = binding('stream_wrap');

/**
 * A native stream whose writes go to `stream`.
 * @param {Stream} stream
 * @returns {Internal}
 */
function nativeOver(stream) {
  const native = new (binding('js_stream').JSStream)();
  native.isClosing = () => stream.id === undefined;
  native.onreadstart = () => stream.readStart();
  native.onreadstop = () => stream.readStop();
  native.onshutdown = (/** @type {object} */ request) =>
    stream.shutdown({ oncomplete: (/** @type {number} */ status) => native.finishShutdown(request, status) });
  native.onwrite = (/** @type {object} */ request, /** @type {Buffer[]} */ buffers) => {
    const oncomplete = (/** @type {number} */ status) => native.finishWrite(request, status);
    const status = /** @type {number} */ (stream.writeBuffer({ oncomplete }, Buffer.concat(buffers)));
    if (status !== 0 || !streamBaseState[kLastWriteWasAsync]) loop.defer(() => oncomplete(status));
    return 0;
  };
  return native;
}

function install() {
  intercept(binding('tls_wrap'), 'wrap', (original, [stream, ...rest]) => {
    if (!(stream instanceof Stream)) return original(stream, ...rest);
    const native = nativeOver(stream);
    const layer = original(native, ...rest);
    // Node has set `onread` already if the connection began in plain text.
    stream.onread = (bytes) => {
      const status = streamBaseState[kReadBytesOrError];
      if (bytes !== undefined) native.readBuffer(Buffer.from(bytes, 0, status));
      else if (status === errno('EOF')) native.emitEOF();
      else layer.onread();
      return undefined;
    };
    return layer;
  });
}

module.exports = { install };
