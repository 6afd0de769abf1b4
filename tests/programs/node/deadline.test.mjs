// A test that passes on a quiet machine and fails on a busy one, and its repair.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';

async function fetchPages(signal) {
  const pages = [];
  for (const page of ['first', 'second']) pages.push(await sleep(10, page, { signal }));
  return pages;
}

test('racy: the deadline is assumed to be far away', async () => {
  const deadline = AbortSignal.timeout(200);
  assert.deepEqual(await fetchPages(deadline), ['first', 'second']);
});

test('repaired: the test decides when the deadline passes', async () => {
  const deadline = new AbortController();
  assert.deepEqual(await fetchPages(deadline.signal), ['first', 'second']);
  deadline.abort();
  await assert.rejects(fetchPages(deadline.signal), { name: 'AbortError' });
});
