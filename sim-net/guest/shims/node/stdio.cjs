// The standard streams, as `process.stdout` and the like, and as descriptors given to `node:fs`.
'use strict';

const host = require('./host.cjs');
const loop = require('./loop.cjs');
const { completion } = require('./handle.cjs');
const { binding, errno, intercept, interceptNew, internal } = require('./internals.cjs');
const { asBuffer } = require('./stream.cjs');

/** @typedef {import('./internals.cjs').Internal} Internal */

const NAMES = ['stdin', 'stdout', 'stderr'];
const fs = binding('fs');

/** @type {Map<unknown, number>} The standard stream that a descriptor or a path stands for. */
const aliases = new Map();
/** @type {Buffer} Read from the host for `node:fs`, and not yet by the program. */
let unread = Buffer.alloc(0);

/** @param {number} descriptor */
function openSocket(descriptor) {
  const { Socket } = require('node:net');
  const isInput = descriptor === 0;
  /** @type {Internal} */
  const options = { fd: descriptor, readable: isInput, writable: !isInput, manualStart: true };
  return Object.assign(/** @type {Internal} */ (new Socket(options)), { fd: descriptor });
}

function openInput() {
  const input = openSocket(0);
  // A paused input must not keep the process alive.
  input.on('pause', () =>
    process.nextTick(() => {
      if (!input._handle?.reading || input.readableFlowing) return;
      input._handle.reading = input._readableState.reading = false;
      input._handle.readStop();
    }),
  );
  return input;
}

/** @param {number} descriptor */
function openOutput(descriptor) {
  const output = openSocket(descriptor);
  // As in Node, these survive being destroyed.
  output._destroy = (/** @type {Error | null} */ error, /** @type {(error: Error | null) => void} */ callback) => {
    callback(error);
    output._undestroy();
    process.nextTick(() => output.emit('close'));
  };
  return Object.assign(output, { _type: 'pipe', _isStdio: true, destroySoon: output.destroy });
}

/**
 * @param {string} error
 * @param {string} syscall
 * @returns {Error}
 */
function failure(error, syscall) {
  return Object.assign(new Error(`${error}: ${syscall}`), { errno: errno(error), code: error, syscall });
}

/**
 * @param {number} id
 * @param {Buffer} bytes
 */
function writeBlocking(id, bytes) {
  const error = host.writeAll(id, bytes);
  if (error !== undefined) throw failure(error, 'write');
  return bytes.length;
}

/**
 * Moves input that has arrived into `target`.
 * @param {Buffer} target
 * @param {import('./host.cjs').HostEvent} [event]
 */
function takeInput(target, event) {
  if (event?.event === 'failed') throw failure(event.error, 'read');
  if (event?.event === 'data') unread = Buffer.from(event.data, 'base64');
  const count = unread.copy(target);
  unread = unread.subarray(count);
  return count;
}

/** @param {Buffer} target */
function readBlocking(target) {
  if (unread.length > 0) return takeInput(target);
  host.notify({ op: 'read', id: 0 });
  return takeInput(target, host.waitFor((event) => event.id === 0, null));
}

function readToEnd() {
  const pieces = [];
  const piece = Buffer.allocUnsafe(1 << 16);
  for (let count; (count = readBlocking(piece)) > 0; ) pieces.push(Buffer.from(piece.subarray(0, count)));
  return Buffer.concat(pieces).toString();
}

/**
 * Answers a call of the `fs` binding in the style that it asks for: a value, a callback or a promise.
 * @param {Internal[]} values
 * @param {() => unknown} operation
 * @param {(proceed: () => void) => void} [whenReady] Delays an asynchronous call that would block.
 */
function answer(values, operation, whenReady = loop.defer) {
  const request = values.find((value) => value instanceof fs.FSReqCallback || value === fs.kUsePromises);
  if (request === undefined) return operation();
  const promise = new Promise((resolve) => whenReady(() => resolve(undefined))).then(operation);
  if (request === fs.kUsePromises) return promise;
  const complete = completion(request);
  promise.then(
    (result) => loop.defer(() => complete(null, result)),
    (error) => loop.defer(() => complete(error)),
  );
  return undefined;
}

/**
 * @param {Internal[]} values
 * @returns {unknown}
 */
function read(values) {
  const target = asBuffer(values[1]).subarray(values[2], values[2] + values[3]);
  /** @type {import('./host.cjs').HostEvent | undefined} */
  let arrived;
  return answer(
    values,
    () => (arrived === undefined ? readBlocking(target) : takeInput(target, arrived)),
    (proceed) => {
      if (unread.length > 0) return loop.defer(proceed);
      const onEvent = (/** @type {import('./host.cjs').HostEvent} */ event) => {
        loop.receivers.delete(0);
        arrived = event;
        proceed();
      };
      loop.receivers.set(0, { onEvent, keepsAlive: () => true });
      host.notify({ op: 'read', id: 0 });
    },
  );
}

/** @type {Record<string, (values: Internal[]) => Buffer>} What each writing call of the binding writes. */
const WRITTEN = {
  writeBuffer: ([, view, offset, length]) => asBuffer(view).subarray(offset ?? 0).subarray(0, length ?? undefined),
  writeBuffers: ([, views]) => Buffer.concat(views.map(asBuffer)),
  writeString: ([, text, , encoding]) => Buffer.from(text, Buffer.isEncoding(encoding) ? encoding : 'utf8'),
  writeFileUtf8: ([, text]) => Buffer.from(text),
};

function installDescriptors() {
  for (const [name, bytesOf] of Object.entries(WRITTEN)) {
    intercept(fs, name, (original, values) => {
      const id = aliases.get(values[0]);
      return id ? answer(values, () => writeBlocking(id, bytesOf(values))) : original(...values);
    });
  }
  intercept(fs, 'read', (original, values) => (aliases.get(values[0]) === 0 ? read(values) : original(...values)));
  intercept(fs, 'readFileUtf8', (original, values) => (aliases.get(values[0]) === 0 ? readToEnd() : original(...values)));

  // `/dev/stdout` and the like open as the descriptor itself, which then must survive being closed.
  intercept(fs, 'open', (original, values) =>
    aliases.has(values[0]) ? answer(values, () => aliases.get(values[0])) : original(...values),
  );
  intercept(fs, 'close', (original, values) => (aliases.has(values[0]) ? answer(values, () => {}) : original(...values)));
}

/** A `FileHandle` owns its descriptor, so it gets a spare one that stands for the stream. */
function installFileHandles() {
  intercept(fs, 'openFileHandle', (original, [path, ...rest]) => {
    const id = aliases.get(path);
    if (id === undefined) return original(path, ...rest);
    return original('/dev/null', ...rest).then((/** @type {{fd: number}} */ handle) => {
      aliases.set(handle.fd, id);
      return handle;
    });
  });
  intercept(fs.FileHandle.prototype, 'close', (original, _, handle) => {
    aliases.delete(handle.fd);
    return original();
  });
}

/** From Node 26, `readFile` and `writeFile` on a path start with a job that opens it natively. */
function installJobs() {
  if (fs.ReadFileJob === undefined) return;
  /** @param {() => unknown[]} results */
  const job = (results) => {
    /** @type {Internal} */
    const made = { run: () => loop.defer(() => made.ondone(...results())) };
    return made;
  };
  interceptNew(fs, 'ReadFileJob', (original, values) => {
    if (aliases.get(values[0]) !== 0) return original(...values);
    // As for any file of unknown size, Node reads from the descriptor that the job hands back.
    const descriptor = fs.open('/dev/null', 0, 0);
    aliases.set(descriptor, 0);
    return job(() => [null, undefined, descriptor, 0]);
  });
  interceptNew(fs, 'WriteFileJob', (original, values) => {
    const id = aliases.get(values[0]);
    if (!id) return original(...values);
    return job(() => {
      const error = host.writeAll(id, asBuffer(values[3]));
      return [error === undefined ? null : failure(error, 'write')];
    });
  });
}

function install() {
  NAMES.forEach((name, descriptor) => {
    for (const alias of [descriptor, `/dev/${name}`, `/dev/fd/${descriptor}`]) aliases.set(alias, descriptor);
    /** @type {unknown} */
    let stream;
    Object.defineProperty(process, name, {
      get: () => (stream ??= descriptor === 0 ? openInput() : openOutput(descriptor)),
    });
  });
  intercept(internal('util'), 'guessHandleType', (original, [descriptor]) =>
    aliases.has(descriptor) ? 'PIPE' : original(descriptor),
  );
  installDescriptors();
  installFileHandles();
  installJobs();
}

module.exports = { answer, install };
