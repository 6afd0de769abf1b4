// Which tests a run is for, and the reports on them. ../../PROTOCOL.md describes the messages.
//
// The drivers also run without the shim, to see whether a test fails for real.
'use strict';

const { dirname, relative, resolve } = require('node:path');
const { fileURLToPath } = require('node:url');
const { inspect } = require('node:util');
const entropy = require('../entropy.cjs');
const host = require('../host.cjs');

const SHIM = dirname(__dirname);
const SEPARATOR = ' > ';
const FRAME = /^\s+at (?:.* \()?(?:async )?((?:file:\/\/)?\/.*?):(\d+):\d+\)?$/;

const folder = process.cwd();
const { only, skip } = host.call({ op: 'test', event: 'select' });
/** @type {Map<string, number>} */
const namesakes = new Map();
/** @type {string | undefined} The test that began last. */
let latest;

/** @param {string} test */
function wants(test) {
  return (only === null || only.includes(test)) && !skip.includes(test);
}

/** @param {string} file As `nameOf` gives it. */
function wantsFile(file) {
  return (only === null || only.some((test) => test === file || test.startsWith(file + SEPARATOR))) && !skip.includes(file);
}

/** @param {string} path */
function nameOf(path) {
  return relative(folder, path);
}

/**
 * Call this once for each test, in the order of their definition.
 * @param {string[]} names Of the file, the groups and the test.
 */
function idOf(names) {
  const id = wellFormed(names.join(SEPARATOR));
  const count = (namesakes.get(id) ?? 0) + 1;
  namesakes.set(id, count);
  return count === 1 ? id : `${id} #${count}`;
}

/** @param {string} text A lone surrogate in it would not be JSON to the host. */
function wellFormed(text) {
  return Buffer.from(text).toString();
}

/**
 * @param {string} event
 * @param {object} [fields]
 */
function report(event, fields) {
  return host.call({ op: 'test', event, ...fields });
}

/** @param {string} test Starts now, and gets entropy of its own. */
function begin(test) {
  latest = test;
  host.forgetReadings();
  const { seed } = report('began', { test });
  if (seed !== undefined) entropy.seed(seed);
}

/**
 * The host keeps a test's first failure, whatever is reported of it afterwards.
 * @param {string} test
 * @param {import('../internals.cjs').Internal} error Of any realm, or a copy, or any other value.
 */
function fail(test, error) {
  const text = typeof error?.message === 'string' ? error.message : undefined;
  const named = text?.startsWith(error.name) || !error?.name ? text : `${error.name}: ${text}`;
  const lines = String(named ?? (typeof error === 'string' ? error : inspect(error))).split('\n');
  // jest puts the stack of Node's own assertions in their message.
  const frames = error?.stack ? String(error.stack).split('\n') : lines;
  const stack = frames.flatMap((line) => {
    const [, file, number] = FRAME.exec(line) ?? [];
    return file === undefined || file.startsWith(SHIM) ? [] : [wellFormed(`${file.startsWith('file:') ? fileURLToPath(file) : file}:${number}`)];
  });
  report('failed', { test, message: wellFormed(lines.filter((line) => !/^ {4}at /.test(line)).join('\n')), stack });
}

/**
 * Blames an error outside any test on the test that came before it.
 * @param {string} file Takes the blame if none did.
 * @param {unknown} error
 */
function failLatest(file, error) {
  fail(latest?.startsWith(file + SEPARATOR) ? latest : file, error);
}

/**
 * Starts the script that the driver was given, as Node would have.
 * @param {(words: string[]) => string[]} change Its arguments.
 */
function runScript(change) {
  const [node, , script, ...words] = process.argv;
  process.argv = [node, resolve(script), ...change(words)];
  require('node:module').runMain(process.argv[1]);
}

module.exports = { begin, fail, failLatest, idOf, nameOf, report, runScript, wants, wantsFile };
