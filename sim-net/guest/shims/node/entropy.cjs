// Randomness from the run's seed.
'use strict';

const host = require('./host.cjs');
const { binding, interceptNew } = require('./internals.cjs');

/** The xoshiro128** generator: quick to start, which Node's ciphers are not. */
class Generator {
  #state;

  /** @param {Buffer} key Sixteen bytes. */
  constructor(key) {
    this.#state = Int32Array.from([0, 4, 8, 12], (offset) => key.readInt32LE(offset));
    // The state must not be all zeros.
    this.#state[0] |= 1;
  }

  /** Thirty-two bits. */
  next() {
    const state = this.#state;
    const result = Math.imul(rotate(Math.imul(state[1], 5), 7), 9);
    const shifted = state[1] << 9;
    state[2] ^= state[0];
    state[3] ^= state[1];
    state[1] ^= state[2];
    state[0] ^= state[3];
    state[2] ^= shifted;
    state[3] = rotate(state[3], 11);
    return result >>> 0;
  }
}

/**
 * @param {number} word
 * @param {number} bits
 */
function rotate(word, bits) {
  return (word << bits) | (word >>> (32 - bits));
}

// Apart, so that a library's use of `Math.random` does not change the program's identifiers.
/** @type {Generator} */
let fractions;
/** @type {Generator} */
let bytes;

/** @param {string} hexadecimal */
function seed(hexadecimal) {
  const key = Buffer.from(hexadecimal, 'hex');
  fractions = new Generator(key.subarray(0, 16));
  bytes = new Generator(key.subarray(16));
}

/** As `Math.random`. */
function random() {
  return ((fractions.next() >>> 5) * 2 ** 26 + (fractions.next() >>> 6)) / 2 ** 53;
}

/**
 * @param {ArrayBufferView | ArrayBuffer} target
 * @param {number} offset
 * @param {number} size
 */
function fill(target, offset, size) {
  const view = ArrayBuffer.isView(target)
    ? new Uint8Array(target.buffer, target.byteOffset + offset, size)
    : new Uint8Array(target, offset, size);
  for (let index = 0; index < size; index++) view[index] = bytes.next() >>> 24;
}

function install() {
  const crypto = binding('crypto');
  if (crypto.randomFillSync !== undefined) crypto.randomFillSync = fill;
  // Otherwise all of `randomBytes`, `randomInt`, `randomUUID` and `getRandomValues` use this job.
  // The real one still runs, on a spare byte, to complete in the way that its mode asks for.
  // A job does not keep its buffer from the collector, so that byte must outlive them all.
  const spare = new Uint8Array(new ArrayBuffer(1));
  interceptNew(crypto, 'RandomBytesJob', (original, [mode, target, offset, size]) => {
    fill(target, offset, size);
    return original(mode, spare, 0, 1);
  });

  for (const name of Object.keys(crypto).filter((key) => /(GenJob|RandomPrimeJob)$/.test(key))) {
    interceptNew(crypto, name, (original, values) => {
      host.log('simulation: OpenSSL makes keys from real entropy; a run that sends one will not repeat');
      return original(...values);
    });
  }
}

module.exports = { fill, install, random, seed };
