// Runs one file of `node --test`. Its reporters hear of a test turns after it has run, which is too
// late to select or stall it, so this follows the objects that those reports are made from.
'use strict';

const link = require('./link.cjs');
const { intercept, internal } = require('../internals.cjs');

/** @typedef {import('../internals.cjs').Internal} Internal */

const { Suite, Test } = internal('test_runner/test');
const file = link.nameOf(process.argv[2]);
/** @type {Map<Internal, string>} The wanted tests. A subtest is part of its test. */
const ids = new Map();
/** @type {Set<Internal>} The tests that have not ended, wanted or not. */
const open = new Set();
let [hasTests, hasFailure] = [false, false];

/**
 * The names of `test` and of the suites around it, unless it is a hook or lies within a test.
 * @param {Internal} test
 * @returns {string[] | undefined}
 */
function namesOf(test) {
  if (test.parent === null) return [file];
  const outer = test.parent instanceof Suite || test.parent.parent === null ? namesOf(test.parent) : undefined;
  return outer && [...outer, test.name];
}

/** @param {Internal} test Before Node 22, the options that choose tests skip the others. */
function idOf(test) {
  const isFiltered = test.filtered || (test.skipped && /match pattern|'only' option/.test(test.message));
  return isFiltered ? undefined : ids.get(test);
}

/**
 * @param {Internal} suite
 * @returns {string[]}
 */
function wantedIn(suite) {
  return suite.subtests.flatMap((/** @type {Internal} */ test) => (test instanceof Suite ? wantedIn(test) : (idOf(test) ?? [])));
}

/**
 * Why a test has failed. Node wraps what was thrown, and fails a test for its subtests only later.
 * @param {Internal} test
 * @returns {unknown}
 */
function errorOf(test) {
  const inner = test.subtests.find((/** @type {Internal} */ subtest) => !subtest.passed && !subtest.isTodo);
  if (inner !== undefined) return errorOf(inner);
  if (test.passed) return undefined;
  const error = test.cancelled && test.parent.error ? test.parent.error : test.error;
  return error?.cause ?? error ?? 'it did not finish before its parent';
}

intercept(Test.prototype, 'hasConcurrency', (original, _, test) =>
  test instanceof Suite || test.parent === null ? test.activeSubtests < 1 : original(),
);

intercept(Test.prototype, 'start', (original, _, test) => {
  const names = test.constructor === Test ? namesOf(test) : undefined;
  if (names === undefined) return original();
  const id = link.idOf(names);
  hasTests = true;
  open.add(test);
  if (link.wants(id)) ids.set(test, id);
  else Object.assign(test, { skipped: true, fn() {} });
  const started = original();
  if (idOf(test) !== undefined && open.has(test)) link.report('collected', { tests: [id] });
  return started;
});

intercept(Test.prototype, 'runHook', (original, values, owner) => {
  if (!(owner instanceof Suite) || !['before', 'after'].includes(values[0])) return original(...values);
  const tests = wantedIn(owner);
  if (tests.length === 0 && owner.buildPhaseFinished !== false) return Promise.resolve();
  if (values[0] === 'before' && owner.activeSubtests === 0) link.report('preparing', { tests });
  return original(...values);
});

intercept(Test.prototype, 'run', (original, values, test) => {
  const id = idOf(test);
  if (id !== undefined) link.begin(id);
  return original(...values);
});

intercept(Test.prototype, 'postRun', (original, values, test) => {
  const [id, wasOpen] = [idOf(test), open.delete(test)];
  if (id !== undefined && wasOpen) {
    const error = errorOf(test);
    hasFailure ||= error !== undefined;
    if (test.skipped || test.isTodo) link.report('skipped', { test: id });
    else if (error === undefined) link.report('passed', { test: id });
    else link.fail(id, error);
  }
  // The process may never end by itself, if a test has left a timer or a server.
  if (wasOpen && open.size === 0) link.report('finished');
  return original(...values);
});

process.on('exit', (code) => {
  if (open.size > 0 || (code !== 0 && !hasTests)) return;
  if (code !== 0 && !hasFailure) link.failLatest(file, `an error came after its end, and the process exited with ${code}`);
  else if (!hasTests) link.report('skipped', { test: file });
  link.report('finished');
});

if (link.wantsFile(file)) {
  link.report('preparing', { tests: [file] });
  link.runScript(() => []);
} else {
  link.report('finished');
}
