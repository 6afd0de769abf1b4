// Files are real. This keeps out of them what differs between runs: the real path of the scratch
// folder, the names of temporary files and the random devices. It also asks the host before a change.
'use strict';

const library = require('node:fs');
const { resolve } = require('node:path');
const entropy = require('./entropy.cjs');
const host = require('./host.cjs');
const { binding, intercept, interceptNew } = require('./internals.cjs');
const { answer } = require('./stdio.cjs');

/** @typedef {import('./internals.cjs').Internal} Internal */

const { constants, existsSync, fstatSync, readlinkSync, statSync } = library;

/** The program knows the scratch folder by a path that starts here. */
const FIXED = '/proc/self/fd/4';
const LINKS_TO_FIXED = new Set(['/proc/self', FIXED]);
const RANDOM_DEVICES = new Set(['/dev/random', '/dev/urandom']);
const LETTERS = 'abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789';
const WRITES = constants.O_WRONLY | constants.O_RDWR | constants.O_CREAT;
/** The calls that change a file, and which of their arguments name it. */
const CHANGES = {
  chmod: [0],
  copyFile: [1],
  cpSyncCopyDir: [1],
  cpSyncOverrideFile: [1],
  link: [1],
  mkdir: [0],
  rename: [0, 1],
  rmSync: [0],
  rmdir: [0],
  symlink: [1],
  unlink: [0],
  utimes: [0],
  writeFileUtf8: [0],
};

const fs = binding('fs');

/**
 * Makes a call of the `fs` binding and changes its result, be that returned, promised or called back.
 * @param {(...values: Internal[]) => Internal} call
 * @param {Internal[]} values
 * @param {(result: Internal) => unknown} change
 */
function changingResult(call, values, change) {
  if (values.includes(fs.kUsePromises)) return call(...values).then(change);
  const request = values.find((value) => value instanceof fs.FSReqCallback);
  if (request === undefined) return change(call(...values));
  intercept(request, 'oncomplete', (complete, [error, result]) => (error ? complete(error) : complete(null, change(result))));
  return call(...values);
}

function hideRealScratchPath() {
  if (!existsSync(FIXED)) return;
  const real = `${readlinkSync(FIXED)}/`;
  const toFixed = (/** @type {Internal} */ path) =>
    typeof path === 'string' && path.startsWith(real) ? `${FIXED}/${path.slice(real.length)}` : path;
  intercept(binding('process_methods'), 'cwd', (original) => toFixed(original()));
  // Node has looked at the working directory already, and has found the script from there.
  process.chdir('.');
  process.argv = process.argv.map(toFixed);
  const { native } = library.realpathSync;
  intercept(library, 'realpathSync', (original, values) => toFixed(original(...values)));
  Object.assign(library.realpathSync, { native });
  intercept(fs, 'realpath', (original, values) => changingResult(original, values, toFixed));
  // Node's other `realpath` follows links itself, so these two pass for folders.
  intercept(fs, 'lstat', (original, values) => (LINKS_TO_FIXED.has(values[0]) ? fs.stat(...values) : original(...values)));
}

/** @param {string | Buffer} prefix */
function unusedName(prefix) {
  for (;;) {
    const name = prefix + Array.from({ length: 6 }, () => LETTERS[Math.floor(entropy.random() * LETTERS.length)]).join('');
    if (!existsSync(name)) return name;
  }
}

/**
 * @param {string} name
 * @param {BufferEncoding | 'buffer' | undefined} encoding
 */
function encoded(name, encoding) {
  return encoding === 'buffer' ? Buffer.from(name) : Buffer.from(name).toString(encoding ?? undefined);
}

function seedTemporaryNames() {
  intercept(fs, 'mkdtemp', (_, [prefix, encoding, ...request]) => {
    const name = unusedName(prefix);
    return changingResult(fs.mkdir.bind(fs), [name, 0o700, false, ...request], () => encoded(name, encoding));
  });
  if (fs.mkstemp === undefined) return;
  intercept(fs, 'mkstemp', (_, [prefix, encoding, ...request]) => {
    const name = unusedName(prefix);
    const open = request.includes(fs.kUsePromises) ? fs.openFileHandle : fs.open;
    const flags = constants.O_RDWR | constants.O_CREAT | constants.O_EXCL;
    return changingResult(open.bind(fs), [name, flags, 0o600, ...request], (file) => [encoded(name, encoding), file]);
  });
}

function seedRandomDevices() {
  /** @type {Set<number>} The device numbers of those that the program has opened. */
  const opened = new Set();
  for (const name of ['open', 'openFileHandle']) {
    intercept(fs, name, (original, values) => {
      if (RANDOM_DEVICES.has(values[0])) opened.add(statSync(values[0]).rdev);
      return original(...values);
    });
  }
  intercept(fs, 'read', (original, values) => {
    const [descriptor, target, offset, length] = values;
    if (opened.size === 0 || !opened.has(fstatSync(descriptor).rdev)) return original(...values);
    entropy.fill(target, offset, length);
    return answer(values, () => length);
  });
}

function reportChanges() {
  const reported = new Set();
  const report = (/** @type {unknown} */ path) => {
    if (typeof path !== 'string' && !Buffer.isBuffer(path)) return;
    const absolute = resolve(Buffer.from(path).toString());
    if (reported.has(absolute)) return;
    reported.add(absolute);
    host.call({ op: 'change', path: absolute });
  };
  for (const name of ['open', 'openFileHandle']) {
    intercept(fs, name, (original, values) => {
      if (values[1] & WRITES) report(values[0]);
      return original(...values);
    });
  }
  for (const [name, positions] of Object.entries(CHANGES).filter(([call]) => call in fs)) {
    intercept(fs, name, (original, values) => {
      if (name === 'mkdir' && existsSync(values[0])) return original(...values);
      for (const position of positions) report(values[position]);
      return original(...values);
    });
  }
  if (fs.WriteFileJob === undefined) return;
  interceptNew(fs, 'WriteFileJob', (original, values) => {
    report(values[0]);
    return original(...values);
  });
}

function install() {
  hideRealScratchPath();
  seedTemporaryNames();
  seedRandomDevices();
  reportChanges();
}

module.exports = { install };
