// Reading and writing, as `net.Socket` expects of a connection or a pipe.
'use strict';

const host = require('./host.cjs');
const loop = require('./loop.cjs');
const stack = require('./stack.cjs');
const { Handle, completion } = require('./handle.cjs');
const { binding, errno } = require('./internals.cjs');

/**
 * @typedef {import('./host.cjs').HostEvent} HostEvent
 * @typedef {{rest: Buffer, complete: (status: number) => void}} Write
 */

// Node reads the outcome of each read and write from this shared array.
const { streamBaseState, kArrayBufferOffset, kBytesWritten, kLastWriteErr, kLastWriteWasAsync, kReadBytesOrError } =
  binding('stream_wrap');

/**
 * The same memory as a `Buffer`.
 * @param {ArrayBufferView} view
 */
function asBuffer(view) {
  return Buffer.from(view.buffer, view.byteOffset, view.byteLength);
}

class Stream extends Handle {
  fd = -1;
  bytesRead = 0;
  bytesWritten = 0;
  /** @type {((bytes?: ArrayBufferLike) => Uint8Array | undefined) | undefined} Set by Node. */
  onread;

  #isReading = false;
  #hasAsked = false;
  #isBlocking = false;
  /** @type {Buffer | number | undefined} Bytes or a status that arrived, and are not yet delivered. */
  #arrived;
  /** @type {Uint8Array | undefined} */
  #userBuffer;
  /** @type {Write[]} */
  #writes = [];
  /** @type {((status: number) => void) | undefined} A shutdown that waits for the writes. */
  #shutdown;

  /** Node's native HTTP parsers would read a native stream directly, while TLS insists on one. */
  get isStreamBase() {
    return /^node:(_tls_wrap|internal\/tls\/wrap)$/.test(stack.fileOf(stack.capture()[0]));
  }

  /** @param {number} id */
  attachStream(id) {
    this.attach(id, (event) => this.onStreamEvent(event));
  }

  /** @param {HostEvent} event */
  onStreamEvent(event) {
    if (event.event === 'writable') return this.#resumeWrites();
    this.#hasAsked = false;
    if (event.event === 'data') this.#arrived = Buffer.from(event.data, 'base64');
    else this.#arrived = errno(event.event === 'failed' ? event.error : 'EOF');
    this.#deliver();
  }

  /** @override */
  keepsAlive() {
    return this.#writes.length > 0 || (this.#isReading && this.hasRef());
  }

  readStart() {
    // The pipes of a child that could not start are never attached, and read as empty.
    if (this.id === undefined) this.#arrived = errno('EOF');
    this.#isReading = true;
    this.#readMore();
    return 0;
  }

  readStop() {
    this.#isReading = false;
    return 0;
  }

  /** @param {Uint8Array} buffer */
  useUserBuffer(buffer) {
    this.#userBuffer = buffer;
  }

  #readMore() {
    if (!this.#isReading || this.#hasAsked) return;
    if (this.#arrived !== undefined) return loop.defer(() => this.#deliver());
    this.#hasAsked = true;
    host.notify({ op: 'read', id: this.id });
  }

  #deliver() {
    const arrived = this.#arrived;
    if (arrived === undefined || !this.#isReading) return;
    this.#arrived = undefined;
    try {
      this.inScope(() => (typeof arrived === 'number' ? this.#deliverStatus(arrived) : this.#deliverBytes(arrived)));
    } finally {
      this.#readMore();
    }
  }

  /** @param {number} status */
  #deliverStatus(status) {
    this.#isReading = false;
    streamBaseState[kReadBytesOrError] = status;
    this.onread?.();
  }

  /** @param {Buffer} bytes */
  #deliverBytes(bytes) {
    const target = this.#userBuffer ?? new Uint8Array(bytes.length);
    const count = bytes.copy(target);
    if (count < bytes.length) this.#arrived = bytes.subarray(count);
    this.bytesRead += count;
    streamBaseState[kReadBytesOrError] = count;
    streamBaseState[kArrayBufferOffset] = 0;
    this.#userBuffer = this.onread?.(target.buffer) ?? this.#userBuffer;
  }

  get writeQueueSize() {
    return this.#writes.reduce((size, write) => size + write.rest.length, 0);
  }

  /** @param {boolean} isBlocking */
  setBlocking(isBlocking) {
    this.#isBlocking = isBlocking;
    return 0;
  }

  /**
   * @param {object | null} given Node's request. From Node 26, we make one if the write has to wait.
   * @param {Uint8Array} view
   */
  writeBuffer(given, view) {
    if (this.id === undefined) return errno('EPIPE');
    const bytes = asBuffer(view);
    const { written, error } = this.#writeNow(this.id, bytes);
    const isPending = error === undefined && (written < bytes.length || this.#writes.length > 0);
    this.bytesWritten += bytes.length;
    streamBaseState[kBytesWritten] = bytes.length;
    streamBaseState[kLastWriteWasAsync] = Number(isPending);
    if (!isPending) return error === undefined ? 0 : errno(error);
    const request = given ?? { writeStatus: null };
    this.#writes.push({ rest: bytes.subarray(written), complete: completion(request) });
    if (given !== null) return 0;
    streamBaseState[kLastWriteErr] = 0;
    return request;
  }

  /**
   * @param {number} id
   * @param {Buffer} bytes
   * @returns {{written: number, error?: string}}
   */
  #writeNow(id, bytes) {
    if (this.#writes.length > 0) return { written: 0 };
    return this.#isBlocking ? { written: bytes.length, error: host.writeAll(id, bytes) } : host.write(id, bytes);
  }

  /**
   * @param {object} request
   * @param {import('./internals.cjs').Internal[]} chunks Buffers, or else each chunk followed by its encoding.
   * @param {boolean} areBuffers
   */
  writev(request, chunks, areBuffers) {
    const buffers = [];
    for (let index = 0; index < chunks.length; index += areBuffers ? 1 : 2) {
      const chunk = chunks[index];
      buffers.push(typeof chunk === 'string' ? Buffer.from(chunk, chunks[index + 1]) : chunk);
    }
    return this.writeBuffer(request, Buffer.concat(buffers));
  }

  #resumeWrites() {
    while (this.#writes.length > 0 && this.id !== undefined) {
      const write = this.#writes[0];
      const { written, error } = host.write(this.id, write.rest);
      write.rest = write.rest.subarray(written);
      if (error === undefined && write.rest.length > 0) return;
      this.#writes.shift();
      loop.defer(() => write.complete(error === undefined ? 0 : errno(error)));
    }
    this.#finishShutdown();
  }

  /** @param {object} request */
  shutdown(request) {
    if (this.id === undefined) return errno('ENOTCONN');
    this.#shutdown = completion(request);
    if (this.#writes.length === 0) this.#finishShutdown();
    return 0;
  }

  #finishShutdown() {
    const complete = this.#shutdown;
    if (complete === undefined) return;
    this.#shutdown = undefined;
    host.notify({ op: 'shutdown', id: this.id });
    loop.defer(() => complete(0));
  }

  /**
   * @override
   * @param {() => void} [callback]
   */
  close(callback) {
    this.#isReading = false;
    const cancelled = [...this.#writes.splice(0).map((write) => write.complete), this.#shutdown];
    this.#shutdown = undefined;
    for (const complete of cancelled) if (complete) loop.defer(() => complete(errno('ECANCELED')));
    super.close(callback);
  }
}

for (const name of ['Utf8', 'Latin1', 'Ascii', 'Ucs2']) {
  const encoding = /** @type {BufferEncoding} */ (name.toLowerCase());
  /**
   * @this {Stream}
   * @param {object} request
   * @param {string} text
   */
  const writeString = function (request, text) {
    return this.writeBuffer(request, Buffer.from(text, encoding));
  };
  Reflect.set(Stream.prototype, `write${name}String`, writeString);
}

module.exports = { Stream, asBuffer };
