// Work that Node gives to its thread pool, from inside a guest.
import assert from 'node:assert/strict';
import crypto from 'node:crypto';
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { after, test } from 'node:test';
import { promisify } from 'node:util';
import v8 from 'node:v8';
import vm from 'node:vm';
import zlib from 'node:zlib';

const folder = fs.mkdtempSync(join(tmpdir(), 'pool-'));
after(() => fs.rmSync(folder, { recursive: true }));

test('slow work asked for first finishes first, in no time', async () => {
  const start = Date.now();
  const order = [];
  await Promise.all([
    promisify(crypto.pbkdf2)('secret', 'salt', 20_000, 32, 'sha256').then(() => order.push('slow')),
    crypto.subtle.digest('SHA-256', Buffer.alloc(1)).then(() => order.push('digest')),
    fs.promises.stat(folder).then(() => order.push('stat')),
    promisify(fs.access)(folder).then(() => order.push('access')),
  ]);
  assert.deepEqual([order, Date.now()], [['slow', 'digest', 'stat', 'access'], start]);
});

test('an operation takes no effect while the program runs', async () => {
  const path = join(folder, 'later');
  const made = fs.promises.mkdir(path);
  crypto.pbkdf2Sync('secret', 'salt', 20_000, 32, 'sha256');
  assert.ok(!fs.existsSync(path));
  await made;
  assert.ok(fs.existsSync(path));
});

test('files and compression stream both ways', async () => {
  const path = join(folder, 'packed');
  const bytes = crypto.randomBytes(200_000);
  await pipeline([bytes], zlib.createGzip(), fs.createWriteStream(path));
  assert.ok(bytes.equals(await buffer(fs.createReadStream(path).pipe(zlib.createGunzip()))));
  assert.ok(bytes.equals(zlib.gunzipSync(await fs.promises.readFile(path))));
  const names = [];
  for await (const entry of await fs.promises.opendir(folder)) names.push(entry.name);
  assert.ok(names.includes('packed'));
});

test('compression can be abandoned before it starts', async () => {
  const stream = zlib.createBrotliCompress();
  const written = new Promise((resolve) => stream.write('text', resolve));
  stream.destroy();
  await written;
  assert.ok(stream.destroyed);
});

test('failures arrive', async () => {
  await assert.rejects(fs.promises.readFile(join(folder, 'absent')), { code: 'ENOENT' });
  await assert.rejects(promisify(fs.fstat)(-1), { code: 'ERR_OUT_OF_RANGE' });
  await assert.rejects(promisify(zlib.gunzip)('not gzip'), { code: 'Z_DATA_ERROR' });
});

test('random bytes fill only what was asked for', async () => {
  const words = new Uint32Array(6);
  await promisify(crypto.randomFill)(words.subarray(1), 1, 2);
  assert.deepEqual([...words].map(Boolean), [false, false, true, true, false, false]);
  assert.ok(new Uint8Array(crypto.randomFillSync(new ArrayBuffer(16))).some(Boolean));
});

test('WebAssembly compiles', async () => {
  const empty = Uint8Array.of(0, 0x61, 0x73, 0x6d, 1, 0, 0, 0);
  assert.ok((await WebAssembly.instantiate(empty)).instance instanceof WebAssembly.Instance);
  assert.ok((await WebAssembly.instantiate(await WebAssembly.compile(empty))) instanceof WebAssembly.Instance);
});

test('random bytes survive a collection while they wait for their turn', async () => {
  v8.setFlagsFromString('--expose-gc');
  const collect = vm.runInNewContext('gc');
  for (let round = 0; round < 5; round++) {
    const asked = Array.from({ length: 200 }, () => promisify(crypto.randomBytes)(8));
    collect();
    collect();
    assert.equal(new Set((await Promise.all(asked)).map((bytes) => bytes.toString('hex'))).size, 200);
  }
});
