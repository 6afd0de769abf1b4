// Clocks, timers and the event loop, from inside a guest.
import assert from 'node:assert/strict';
import { AsyncLocalStorage } from 'node:async_hooks';
import { once } from 'node:events';
import os from 'node:os';
import { test } from 'node:test';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import v8 from 'node:v8';
import vm from 'node:vm';

const HOUR = 3_600_000;

test('every clock shows that an hour has passed', async () => {
  const context = vm.createContext({});
  const clocks = {
    now: Date.now,
    constructed: () => new Date().getTime(),
    derived: () => new (class extends Date {})().getTime(),
    called: () => Date.parse(Date()),
    performance: () => performance.now(),
    mark: () => performance.mark('mark').startTime,
    event: () => new Event('event').timeStamp,
    bigint: () => Number(process.hrtime.bigint()) / 1e6,
    pair: () => process.hrtime()[0] * 1000,
    process: () => process.uptime() * 1000,
    machine: () => os.uptime() * 1000,
    context: () => vm.runInContext('Date.now()', context),
  };
  const before = Object.values(clocks).map((clock) => clock());
  assert.ok(process.hrtime.bigint() > 0n && os.uptime() > 0);
  await sleep(HOUR);
  Object.entries(clocks).forEach(([name, clock], index) => {
    assert.ok(Math.abs(clock() - before[index] - HOUR) <= 1000, name);
  });
  assert.ok(Math.abs(performance.timeOrigin + performance.now() - Date.now()) <= 1);
});

test('formatting the present uses the same clock', () => {
  const formatter = new Intl.DateTimeFormat('en', { dateStyle: 'full', timeStyle: 'full' });
  assert.equal(formatter.format(), formatter.format(new Date()));
  assert.deepEqual(formatter.formatToParts(), formatter.formatToParts(new Date()));
  assert.equal(new Date(0).constructor, Date);
});

test('a context keeps the globals that it is given', () => {
  class FakeDate {
    static now = () => 7;
  }
  assert.equal(vm.runInNewContext('Date.now()', { Date: FakeDate }), 7);
});

test('callbacks run in the order of the phases', async () => {
  const order = [];
  await new Promise((resolve) => {
    setTimeout(() => {
      setTimeout(resolve, 20);
      setTimeout(() => order.push('timer'), 10);
      clearTimeout(setTimeout(() => order.push('cleared'), 5));
      setImmediate(() => order.push('immediate'));
      Promise.resolve().then(() => order.push('promise'));
      process.nextTick(() => order.push('tick'));
    }, 1);
  });
  assert.deepEqual(order, ['tick', 'promise', 'immediate', 'timer']);
});

test('an interval repeats, and a refresh postpones', async () => {
  const start = Date.now();
  const times = [];
  const interval = setInterval(() => times.push(Date.now() - start), 100);
  const refreshed = setTimeout(() => times.push(Date.now() - start), 150);
  await sleep(120);
  refreshed.refresh();
  await sleep(200);
  clearInterval(interval);
  assert.deepEqual(times, [100, 200, 270, 300]);
});

test('a loop that spins on setImmediate lets time pass', async () => {
  let isDone = false;
  setTimeout(() => (isDone = true), 2);
  while (!isDone) await nextTurn();
});

test('a loop that spins on the clock lets time pass', () => {
  const end = Date.now() + 2;
  while (Date.now() < end);
});

test('a timed wait on memory is a sleep', () => {
  const memory = new Int32Array(new SharedArrayBuffer(4));
  const start = Date.now();
  assert.equal(Atomics.wait(memory, 0, 1, HOUR), 'not-equal');
  assert.equal(Atomics.wait(memory, 0, 0, HOUR), 'timed-out');
  assert.equal(Date.now() - start, HOUR);
  assert.equal(Atomics.waitAsync(memory, 0, 1).value, 'not-equal');
});

test("the runner's mock timers still work", (context) => {
  context.mock.timers.enable({ apis: ['setTimeout', 'Date'] });
  const callback = context.mock.fn();
  setTimeout(callback, 500);
  context.mock.timers.tick(500);
  assert.deepEqual([callback.mock.callCount(), Date.now()], [1, 500]);
});

test('ports carry messages without time passing', async () => {
  const { port1, port2 } = new MessageChannel();
  const start = Date.now();
  port2.on('message', (count) => port2.postMessage(count + 1));
  assert.ok(port2.hasRef());
  let count = 0;
  while (count < 5) {
    port1.postMessage(count);
    [count] = await once(port1, 'message');
  }
  port1.close();
  await once(port2, 'close');
  assert.equal(Date.now(), start);
});

test('asynchronous context follows timers', async () => {
  const storage = new AsyncLocalStorage();
  const seen = await storage.run('mine', () => new Promise((resolve) => setTimeout(() => resolve(storage.getStore()), 5)));
  assert.equal(seen, 'mine');
});

test('garbage collection cannot be seen', async () => {
  v8.setFlagsFromString('--expose-gc');
  const collect = vm.runInNewContext('gc');
  const finalized = [];
  const registry = new FinalizationRegistry((name) => finalized.push(name));
  registry.register({}, 'object');
  const reference = new WeakRef({ name: 'kept' });
  const combined = AbortSignal.any([AbortSignal.timeout(100)]);
  const { heapUsed } = process.memoryUsage();
  await sleep(10);
  collect();
  await sleep(100);
  assert.deepEqual([finalized, reference.deref(), combined.aborted], [[], { name: 'kept' }, true]);
  assert.equal(process.memoryUsage().heapUsed, heapUsed);
});
