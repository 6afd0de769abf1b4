// One test for each verdict, in the words that Node's test runners have in common.
'use strict';

const assert = require('node:assert');

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

async function work(state) {
  await sleep(20);
  await sleep(20);
  state.isDone = true;
}

/** `fake` turns fake timers on, and returns what runs them and turns them off. */
module.exports = function kinds({ before, describe, it, fake }) {
  describe('kinds', () => {
    it('sleeps, then looks', async () => {
      const state = {};
      const working = work(state);
      await sleep(100);
      const { isDone } = state;
      await working;
      assert.equal(isDone, true);
    });

    it('patient', async () => {
      const state = {};
      await Promise.all([work(state), sleep(100)]);
      assert.equal(state.isDone, true);
    });

    it('fake timers', async () => {
      const runAll = fake();
      const sleeping = sleep(3_600_000);
      runAll();
      await sleeping;
    });

    it('broken', () => assert.equal(2, 3));

    it.skip('skipped', () => {});
  });

  describe('unsupported', () => {
    before(() => void require('node:dgram').createSocket('udp4').close());
    it('after an unsupported hook', () => {});
  });

  describe('broken', () => {
    before(() => assert.fail('no set-up'));
    it('after a broken hook', () => {});
  });
};
