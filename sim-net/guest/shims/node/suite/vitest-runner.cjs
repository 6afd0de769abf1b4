// Selects and reports vitest's tests, in the hooks of its runner class.
'use strict';

const link = require('./link.cjs');

/** @typedef {import('../internals.cjs').Internal} Internal */

/** @type {Map<Internal, string>} The wanted tests that have not ended. */
const open = new Map();
/** @type {Internal} */
let current;

/**
 * @param {Internal} task
 * @returns {Internal[]}
 */
function openIn(task) {
  return task.tasks?.flatMap(openIn) ?? (open.has(task) ? [task] : []);
}

/**
 * @param {Internal} suite
 * @param {string[]} names
 */
function select(suite, names) {
  for (const task of suite.tasks) {
    Object.assign(task, { concurrent: false, retry: 0 });
    if (task.tasks === undefined) {
      const id = link.idOf([...names, task.name]);
      if (link.wants(id)) open.set(task, id);
    } else {
      select(task, [...names, task.name]);
    }
    if (openIn(task).length === 0) task.mode = 'skip';
  }
}

/**
 * @param {Internal} test
 * @param {unknown} [error] Of a suite, whose failure kept the test from running.
 */
function end(test, error) {
  const [id, state] = [open.get(test), test?.result?.state];
  if (id === undefined) return;
  open.delete(test);
  if (state === 'fail' || error !== undefined) link.fail(id, test.result?.errors?.[0] ?? error);
  else link.report(state === 'pass' ? 'passed' : 'skipped', { test: id });
}

/**
 * Ends the tests that have not run, and reports the errors of hooks and of loading.
 * @param {Internal} suite
 * @param {string} file
 */
function conclude(suite, file) {
  const [error] = suite.result?.errors ?? [];
  const left = openIn(suite);
  if (error !== undefined && left.length === 0 && suite.mode !== 'skip') link.failLatest(file, error);
  for (const test of left) end(test, ['skip', 'todo'].includes(suite.mode) ? undefined : error);
}

/**
 * @param {{prototype: Internal}} Runner
 * @param {string} file
 */
function follow({ prototype }, file) {
  /** @type {Set<Internal>} */
  const concluded = new Set();
  /** @type {Record<string, (task: Internal) => void>} */
  const hooks = {
    onCollected([root]) {
      select(root, [file]);
      link.report('collected', { tests: [...open.values()] });
    },
    onBeforeRunSuite(suite) {
      // A test that skips itself gets no `onAfterRunTask`.
      end(current);
      link.report('preparing', { tests: openIn(suite).map((test) => open.get(test)) });
    },
    onBeforeRunTask(test) {
      end(current);
      const id = open.get((current = test));
      if (id !== undefined) link.begin(id);
    },
    onAfterRunTask: (test) => end(test),
    onAfterRunSuite(suite) {
      end(current);
      conclude(suite, file);
      concluded.add(suite);
    },
    onAfterRunFiles([root]) {
      if (!concluded.has(root)) conclude(root, file);
    },
  };
  for (const [name, hook] of Object.entries(hooks)) {
    const own = prototype[name];
    prototype[name] = async function (/** @type {Internal[]} */ ...values) {
      const result = await own?.apply(this, values);
      hook(values[0]);
      return result;
    };
  }
}

module.exports = { follow };
