// Two hundred tests for vitest. The five in the group "flaky" are flaky.
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { connect, createServer } from 'node:net';
import { describe, expect, test, vi } from 'vitest';

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const upTo = (count) => [...Array(count).keys()];

async function work(steps) {
  for (let step = 0; step < steps; step++) await sleep(20);
  return 'done';
}

async function within(milliseconds, promise) {
  let timer;
  const late = new Promise((resolve) => (timer = setTimeout(resolve, milliseconds, 'late')));
  return Promise.race([promise, late]).finally(() => clearTimeout(timer));
}

/** Sends each word on a connection of its own, and returns them as they come back. */
async function echoAll(words) {
  const server = createServer((socket) => socket.pipe(socket)).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const answers = [];
  const send = async (word) => {
    const socket = connect(server.address().port, '127.0.0.1').end(word);
    answers.push(String(await once(socket, 'data')));
  };
  await Promise.all(words.map(send));
  server.close();
  return answers;
}

async function readAll(paths) {
  const read = [];
  await Promise.all(paths.map((path) => readFile(path).then(() => read.push(path))));
  return read;
}

describe('flaky', () => {
  test('sleep then look', async () => {
    let result;
    const working = work(2).then((value) => (result = value));
    await sleep(100);
    const seen = result;
    await working;
    expect(seen).toBe('done');
  });

  test('deadline', async () => expect(await within(500, work(3))).toBe('done'));

  test('stopwatch', async () => {
    const began = Date.now();
    await sleep(50);
    expect(Date.now() - began).toBeLessThan(800);
  });

  test('order of files', async () => {
    expect(await readAll(['many.test.mjs', 'package.json'])).toEqual(['many.test.mjs', 'package.json']);
  });

  test('order of answers', async () => expect(await echoAll(['a', 'b'])).toEqual(['a', 'b']));
});

test.each(upTo(110))('pure %i', (number) => expect(JSON.parse(JSON.stringify([number]))).toEqual([number]));

test.each(upTo(30))('generous deadline %i', async (number) => {
  expect(await within(4000, work(1 + (number % 3)))).toBe('done');
});

test.each(upTo(20))('answers in any order %i', async (number) => {
  expect((await echoAll(['a', `b${number}`])).sort()).toEqual(['a', `b${number}`]);
});

test.each(upTo(20))('files in any order %i', async () => {
  expect((await readAll(['package.json', 'many.test.mjs'])).sort()).toEqual(['many.test.mjs', 'package.json']);
});

test.each(upTo(15))('fake timers %i', async (number) => {
  vi.useFakeTimers();
  const racing = within(50, work(number));
  await vi.runAllTimersAsync();
  vi.useRealTimers();
  expect(await racing).toBe(number < 3 ? 'done' : 'late');
});
