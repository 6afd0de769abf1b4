// Child processes, their streams, signals and exit statuses, from inside a guest.
import assert from 'node:assert/strict';
import { exec, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

const CHILD = fileURLToPath(new URL('child.cjs', import.meta.url));
const LARGE = 'é'.repeat(300_000);

const start = (role, options) => spawn(process.execPath, [CHILD, role], options);
const run = (role, options) => spawnSync(process.execPath, [CHILD, role], { encoding: 'utf8', ...options });

for (const role of ['copy', 'copyBlocking', 'copyByPath', 'copyByHandle']) {
  // The promise form of `readFile` in Node 21 stops at a short read, on a real pipe too.
  const skip = role === 'copyByHandle' && process.version.startsWith('v21.');
  test(`${role} passes on more than a pipe holds`, { skip }, async () => {
    const child = start(role);
    child.stdin.end(LARGE);
    const [output, status] = await Promise.all([text(child.stdout), once(child, 'exit')]);
    assert.ok(output === LARGE);
    assert.deepEqual(status, [0, null]);
  });
}

test('a grandchild inherits the streams of a blocking call', () => {
  const { stdout, status } = run('delegate', { input: LARGE });
  assert.ok(stdout === LARGE);
  assert.equal(status, 0);
});

test('a shell passes on arguments, variables and the folder', async () => {
  const options = { env: { ...process.env, GREETING: 'a=b' }, cwd: '/' };
  const { stdout } = await promisify(exec)(`"${process.execPath}" "${CHILD}" describe 'two words'`, options);
  assert.deepEqual(JSON.parse(stdout), { argument: 'two words', greeting: 'a=b', folder: '/', options: [] });
});

test('a missing program is an error', async () => {
  assert.equal((await once(spawn('no-such-program'), 'error'))[0].code, 'ENOENT');
  assert.equal(spawnSync('no-such-program').error.code, 'ENOENT');
});

test('a signal runs its handler, and kills once there is none', async () => {
  const child = start('trap');
  await once(child.stdout, 'data');
  process.kill(child.pid);
  assert.equal(`${await once(child.stdout, 'data')}`, 'SIGTERM');
  child.kill();
  assert.deepEqual(await once(child, 'exit'), [null, 'SIGTERM']);
  assert.throws(() => process.kill(child.pid, 0), { code: 'ESRCH' });
});

test('a process signals itself, and sees its parent', async () => {
  process.kill(process.pid, 'SIGWINCH');
  const timer = setTimeout(assert.fail, 1000);
  const received = once(process, 'SIGUSR2');
  process.kill(process.pid, 'SIGUSR2');
  assert.equal((await received)[0], 'SIGUSR2');
  clearTimeout(timer);
  assert.ok(process.kill(process.ppid, 0));
  assert.throws(() => process.on('SIGKILL', () => {}), { code: 'EINVAL' });
});

test('a blocking call has limits', () => {
  const late = run('trap', { timeout: 60_000, killSignal: 'SIGKILL' });
  assert.deepEqual([late.error.code, late.signal, late.stdout], ['ETIMEDOUT', 'SIGKILL', 'ready']);
  assert.equal(run('copy', { input: LARGE, maxBuffer: 10 }).error.code, 'ENOBUFS');
});

test('writing to a closed pipe is an error', async () => {
  const child = start('flood');
  child.stdout.destroy();
  assert.equal(await text(child.stderr), 'EPIPE EPIPE');
});

const ENDINGS = {
  lingers: [3, null, 'beforeExit timer beforeExit exit', /^$/],
  throws: [1, null, 'exit 1', /Error: thrown\n.*child\.cjs/],
  recovers: [7, null, 'timer immediate rejection ', /fatal/],
  aborts: [null, 'SIGABRT', '', /^$/],
};
for (const [role, [status, signal, stdout, stderr]] of Object.entries(ENDINGS)) {
  test(`a process that ${role}`, () => {
    const result = run(role, { stdio: ['ignore', 'pipe', 'pipe'] });
    assert.deepEqual([result.status, result.signal, result.stdout], [status, signal, stdout]);
    assert.match(result.stderr, stderr);
  });
}
