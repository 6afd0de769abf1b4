// What the program is told about its process and its machine: the same in every run, anywhere.
'use strict';

const clocks = require('./clocks.cjs');
const host = require('./host.cjs');
const { binding, define } = require('./internals.cjs');

const PROCESSORS = 4;
const MEBIBYTE = 1 << 20;
const MEMORY = 8192 * MEBIBYTE;
const RESIDENT = 64 * MEBIBYTE;

let hostName = '';
let ownId = 0;

/** A program that passes its own options on to a child need not know about ours. */
function hideOptions() {
  const index = process.execArgv.indexOf('--expose-internals');
  if (process.execArgv[index + 2]?.endsWith('/node/main.cjs')) process.execArgv.splice(index, 3);
}

function describeProcess() {
  // Redefining this one would leave its native getter in place.
  Reflect.deleteProperty(process, 'ppid');
  const parent = () => host.call({ op: 'process', pid: ownId }).parent;
  Object.defineProperty(process, 'ppid', { get: parent, enumerable: true, configurable: true });
  const usage = { rss: RESIDENT, heapTotal: RESIDENT / 2, heapUsed: RESIDENT / 4, external: 0, arrayBuffers: 0 };
  process.memoryUsage = Object.assign(() => ({ ...usage }), { rss: () => RESIDENT });
  process.cpuUsage = () => ({ user: 0, system: 0 });
  if ('threadCpuUsage' in process) define(process, 'threadCpuUsage', process.cpuUsage);
  const resources = Object.fromEntries(Object.keys(process.resourceUsage()).map((name) => [name, 0]));
  define(process, 'resourceUsage', () => ({ ...resources, maxRSS: RESIDENT / 1024 }));
  process.availableMemory = () => MEMORY / 2;
  process.constrainedMemory = () => 0;
}

function describeMachine() {
  Object.assign(binding('os'), {
    getHostname: () => hostName,
    getUptime: () => clocks.sinceBoot() / 1e6,
    getLoadAvg: (/** @type {Float64Array} */ averages) => averages.fill(0),
    getTotalMem: () => MEMORY,
    getFreeMem: () => MEMORY / 2,
    getAvailableParallelism: () => PROCESSORS,
    // Both are flat lists: model, speed and five times; name, address, mask, family, MAC, internal, scope.
    getCPUs: () => Array.from({ length: PROCESSORS }, () => ['simulated', 1000, 0, 0, 0, 0, 0]).flat(),
    getInterfaceAddresses: () => ['lo', '127.0.0.1', '255.0.0.0', 'IPv4', '00:00:00:00:00:00', true, -1],
  });
}

function install() {
  hideOptions();
  describeProcess();
  describeMachine();
}

/** @param {import('./host.cjs').Start} start */
function begin(start) {
  Object.assign(process.env, start.env);
  define(process, 'pid', start.pid);
  hostName = start.host;
  ownId = start.pid;
}

module.exports = { begin, install };
