// Lists the files of `node --test`, outside the simulation. Only Node knows its rules for finding
// them, so it is run for real, with this file preloaded to stop each child before it loads a test.
'use strict';

const { spawnSync } = require('node:child_process');
const { appendFileSync, readFileSync, statSync, writeFileSync } = require('node:fs');
const { join, relative, resolve } = require('node:path');
const { withoutOptions } = require('./words.cjs');

/** @param {string[]} words */
function find(words) {
  if (words.length === 1 && statSync(words[0], { throwIfNoEntry: false })?.isFile()) return [resolve(words[0])];
  const list = join(__dirname, `files-${process.pid}`);
  writeFileSync(list, '');
  const options = withoutOptions(process.execArgv, /^--(test-reporter.*|(experimental-)?test-isolation|test-global-setup)$/);
  const { status } = spawnSync(process.execPath, ['--require', __filename, ...options, '--test', ...words], {
    env: { ...process.env, SIM_TEST_FILES: list },
    stdio: ['ignore', 'inherit', 'inherit'],
  });
  const files = readFileSync(list, 'utf8').split('\0').slice(0, -1);
  return status === 0 || files.length > 0 ? files : process.exit(1);
}

if (require.main === module) {
  const channel = require('../channel.cjs');
  for (const file of find(process.argv.slice(2))) channel.send({ op: 'test', event: 'part', name: relative('.', file), file });
  channel.send({ op: 'test', event: 'finished' });
  channel.flush();
} else if (process.env.NODE_TEST_CONTEXT !== undefined) {
  appendFileSync(process.env.SIM_TEST_FILES ?? '', `${resolve(process.argv[1])}\0`);
  process.exit(0);
}
