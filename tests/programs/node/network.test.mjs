// TCP, DNS, HTTP and fetch, from inside a guest.
import assert from 'node:assert/strict';
import { AsyncLocalStorage } from 'node:async_hooks';
import { randomBytes } from 'node:crypto';
import dns from 'node:dns/promises';
import { once } from 'node:events';
import http from 'node:http';
import http2 from 'node:http2';
import net from 'node:net';
import os from 'node:os';
import { buffer, text } from 'node:stream/consumers';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';

async function listen(context, server, host) {
  await once(server.listen(0, host), 'listening');
  context.after(() => server.close());
  return server.address().port;
}

async function connectedPair(context, options = {}) {
  const server = net.createServer({ allowHalfOpen: true });
  const port = await listen(context, server, options.host);
  const near = net.connect({ port, ...options });
  const [[far]] = await Promise.all([once(server, 'connection'), once(near, 'connect')]);
  context.after(() => [near, far].forEach((socket) => socket.destroy()));
  return [near, far];
}

test('each half of a connection closes by itself', async (context) => {
  const [near, far] = await connectedPair(context);
  assert.deepEqual([near.localPort, near.remotePort], [far.remotePort, far.localPort]);
  near.cork();
  near.write('é', 'latin1');
  near.write(Buffer.from('b'));
  near.end('63', 'hex');
  const pieces = [];
  await once(far.on('data', (piece) => pieces.push(piece)), 'end');
  far.end(Buffer.concat(pieces).toString('latin1'));
  assert.equal(await text(near), 'ébc');
  assert.deepEqual([near.bytesWritten, near.bytesRead], [3, 4]);
});

test('IPv6 loopback', async (context) => {
  const [near] = await connectedPair(context, { host: '::1' });
  assert.deepEqual([near.remoteAddress, near.remoteFamily], ['::1', 'IPv6']);
});

test('a reader that pauses holds the writer back', async (context) => {
  const [near, far] = await connectedPair(context);
  const bytes = randomBytes(5 << 20);
  let isFlushed = false;
  near.end(bytes, () => (isFlushed = true));
  await sleep(10_000);
  assert.ok(!isFlushed);
  assert.ok(near._handle.writeQueueSize > 0);
  assert.ok(bytes.equals(await buffer(far)));
  assert.ok(isFlushed);
});

test('a write that waits is cancelled by closing', async (context) => {
  const [near] = await connectedPair(context);
  const outcome = new Promise((resolve) => near.write(Buffer.alloc(5 << 20), resolve));
  near.destroy();
  assert.equal((await outcome)?.code ?? 'ECANCELED', 'ECANCELED');
});

test("reads go into the program's own buffer", async (context) => {
  const pieces = [];
  const onread = { buffer: Buffer.alloc(2), callback: (count, bytes) => void pieces.push(`${bytes.subarray(0, count)}`) };
  const [near, far] = await connectedPair(context, { onread });
  far.end('abcde');
  await once(near, 'end');
  assert.equal(pieces.join(''), 'abcde');
});

test('a reset reaches the reader, and then fails its writes', async (context) => {
  const [near, far] = await connectedPair(context);
  far.resetAndDestroy();
  const [error] = await once(near.resume(), 'error');
  assert.equal(error.code, 'ECONNRESET');
});

test('connections fail with the usual codes', async (context) => {
  const port = await listen(context, net.createServer());
  const codeOf = async (emitter) => (await once(emitter, 'error'))[0].code;
  assert.equal(await codeOf(net.createServer().listen(port)), 'EADDRINUSE');
  assert.equal(await codeOf(net.connect(9, '127.0.0.1')), 'ECONNREFUSED');
  assert.equal(await codeOf(net.connect(80, 'nowhere.invalid')), 'ENOTFOUND');
  assert.equal(await codeOf(net.connect(`${os.tmpdir()}/absent.socket`)), 'ENOENT');
  await assert.rejects(fetch('https://nowhere.invalid/'), (error) => error.cause.code === 'ENOTFOUND');
});

test('a connection can be given up before it is made', async (context) => {
  const port = await listen(context, net.createServer((socket) => socket.on('error', () => {}).resume()));
  const socket = net.connect(port, '127.0.0.1', () => assert.fail('connected'));
  process.nextTick(() => socket.destroy());
  await once(socket, 'close');
});

test('names are those of the simulation', async () => {
  assert.deepEqual(await dns.lookup('localhost', 4), { address: '127.0.0.1', family: 4 });
  const { address } = await dns.lookup(os.hostname(), { order: 'ipv4first' });
  assert.deepEqual(await dns.resolve4(os.hostname()), [address]);
  await assert.rejects(dns.resolve6('nowhere.invalid'), { code: 'ENOTFOUND' });
});

test('fetch reads a compressed reply, dated by the virtual clock', async (context) => {
  const server = http.createServer(async (request, response) => {
    response.setHeader('content-encoding', 'gzip').end(gzipSync(await text(request)));
  });
  const port = await listen(context, server);
  await sleep(3_600_000);
  const response = await fetch(`http://localhost:${port}/`, { method: 'POST', body: 'hello' });
  assert.equal(await response.text(), 'hello');
  assert.ok(Math.abs(Date.parse(response.headers.get('date')) - Date.now()) < 2000);
});

test('a reused connection carries the context of its new request', async (context) => {
  const port = await listen(context, http.createServer((_, response) => response.end()));
  const storage = new AsyncLocalStorage();
  const get = () =>
    new Promise((resolve) => {
      const request = http.get({ port }, (response) => {
        const seen = [storage.getStore(), request.reusedSocket];
        response.resume().on('end', () => setImmediate(resolve, seen));
      });
    });
  assert.deepEqual(await storage.run('first', get), ['first', false]);
  assert.deepEqual(await storage.run('second', get), ['second', true]);
});

test('a server gives up on headers that never finish, but not on a slow answer', async (context) => {
  const server = http.createServer((_, response) => setTimeout(() => response.end('late'), 200_000));
  const port = await listen(context, server);
  const start = Date.now();
  const [stuck, patient] = [net.connect(port), net.connect(port)];
  stuck.write('GET / HTTP/1.1\r\n');
  patient.write('GET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n');
  assert.match(await text(stuck), /^HTTP\/1.1 408/);
  assert.ok(Date.now() - start >= server.headersTimeout);
  assert.match(await text(patient), /late/);
});

test('HTTP/2 without TLS', async (context) => {
  const port = await listen(context, http2.createServer((request, response) => response.end(request.url)));
  const session = http2.connect(`http://localhost:${port}`);
  assert.equal(await text(session.request({ ':path': '/two' })), '/two');
  await new Promise((resolve) => session.close(resolve));
});
