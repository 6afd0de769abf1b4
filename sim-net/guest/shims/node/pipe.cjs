// Pipes: the standard streams, and those of children. Node uses the same class for Unix sockets.
'use strict';

const { existsSync } = require('node:fs');
const host = require('./host.cjs');
const loop = require('./loop.cjs');
const { completion } = require('./handle.cjs');
const { binding, errno } = require('./internals.cjs');
const { Stream } = require('./stream.cjs');

class Pipe extends Stream {
  constructor() {
    super('PIPEWRAP');
  }

  /** @param {number} descriptor */
  open(descriptor) {
    if (descriptor > 2) host.unsupported(`a pipe or socket on file descriptor ${descriptor}`);
    this.fd = descriptor;
    this.attachStream(descriptor);
    return 0;
  }

  /** @param {string} path */
  bind(path) {
    return host.unsupported(`listening on the Unix socket ${path}`);
  }

  /**
   * Tools probe for sockets that are not there, and that much can be answered truly.
   * @param {object} request
   * @param {string} path
   */
  connect(request, path) {
    if (path.startsWith('\0') || existsSync(path)) host.unsupported(`connecting to the Unix socket ${path}`);
    const complete = completion(request);
    loop.defer(() => complete(errno('ENOENT'), this, request, false, false));
    return 0;
  }
}

function install() {
  binding('pipe_wrap').Pipe = Pipe;
}

module.exports = { Pipe, install };
