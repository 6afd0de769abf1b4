// The questions of probes.py, for Node.
'use strict';

const { execFileSync, spawn, spawnSync } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const http = require('node:http');
const net = require('node:net');
const { tmpdir } = require('node:os');
const { join } = require('node:path');
const { text } = require('node:stream/consumers');
const { setTimeout: sleep } = require('node:timers/promises');
const { promisify } = require('node:util');

const HOST = '127.0.0.1';
const IDLE = 'console.log(); setTimeout(() => console.log("survived"), 600_000)';

const node = (code, options) => spawn(process.execPath, ['-e', code], options);
const inheriting = (code) => `child_process.spawn(process.execPath, ['-e', ${JSON.stringify(code)}], { stdio: 'inherit' })`;

async function outcome(action) {
  try {
    await action();
    return 'ok';
  } catch (error) {
    return error.code;
  }
}

async function listen(options = { host: HOST }, server = net.createServer()) {
  await once(server.listen({ port: 0, ...options }), 'listening');
  return Object.assign(server, { port: server.address().port });
}

async function connect(options) {
  const socket = net.connect({ host: HOST, ...options });
  await once(socket, 'connect');
  return socket;
}

async function freePort() {
  const server = await listen();
  await once(server.close(), 'close');
  return server.port;
}

const PROBES = {
  async ports_ipv6_only() {
    const { port } = await listen({ host: '::', ipv6Only: true });
    return [await outcome(() => connect({ port })), await outcome(() => listen({ host: HOST, port }))];
  },

  async ports_dual_stack() {
    const { port } = await listen({});
    return [await outcome(() => connect({ port })), await outcome(() => listen({ host: HOST, port }))];
  },

  async ports_reuse_port() {
    const { port } = await listen({ host: HOST, reusePort: true });
    return outcome(() => listen({ host: HOST, port, reusePort: true }));
  },

  async ports_connect_from_a_bound_one() {
    const [server, localPort] = [await listen(), await freePort()];
    const [[peer]] = await Promise.all([once(server, 'connection'), connect({ port: server.port, localPort })]);
    return [peer.remotePort === localPort, await outcome(() => connect({ port: server.port, localPort: server.port }))];
  },

  async buffers_take_200_kilobytes_unread() {
    const { port } = await listen(undefined, net.createServer({ pauseOnConnect: true }));
    const socket = await connect({ port });
    return outcome(() => promisify(socket.write.bind(socket))(Buffer.alloc(200_000)));
  },

  async buffers_of_a_childs_input() {
    const child = node(IDLE);
    await promisify(child.stdin.write.bind(child.stdin))(Buffer.alloc(100_000));
    return child.kill();
  },

  async buffers_of_a_child_that_exits_at_once() {
    return (await text(node('process.stdout.write("x".repeat(100_000)); process.exit()').stdout)).length;
  },

  async errors_of_connections() {
    const server = await listen();
    const [[peer], socket] = await Promise.all([once(server, 'connection'), connect({ port: server.port })]);
    peer.resetAndDestroy();
    const reset = await outcome(() => once(socket.resume(), 'end'));
    const port = await freePort();
    return [reset, await outcome(() => connect({ port }))];
  },

  async errors_of_a_request_that_is_cut() {
    const server = await listen(undefined, http.createServer());
    const failure = fetch(`http://${HOST}:${server.port}`).catch((error) => error.cause.code);
    await once(server, 'request');
    server.closeAllConnections();
    return failure;
  },

  async errors_of_children() {
    const ended = node('');
    await once(ended, 'exit');
    return [spawnSync('no-such-program').error.code, await outcome(() => process.kill(ended.pid, 0))];
  },

  async kills_end_a_connection_cleanly() {
    const server = await listen();
    const child = node(`net.connect(${server.port}, '${HOST}', () => console.log())`);
    const [[peer]] = await Promise.all([once(server, 'connection'), once(child.stdout, 'data')]);
    child.kill('SIGKILL');
    return outcome(() => once(peer.resume(), 'end'));
  },

  async processes_have_a_living_parent() {
    const told = execFileSync(process.execPath, ['-p', 'process.ppid']);
    return [process.ppid === 1, process.kill(process.ppid, 0), Number(told) === process.pid];
  },

  async processes_notice_that_their_parent_died() {
    const watch = 'const first = process.ppid; console.log(); setInterval(() => process.ppid === first || process.exit(), 10)';
    const parent = node(inheriting(watch));
    await once(parent.stdout, 'data');
    parent.kill();
    return once(parent, 'close');
  },

  async processes_of_a_group_die_together() {
    const [leader, plain] = [node(inheriting(IDLE), { detached: true }), node(IDLE)];
    await once(leader.stdout, 'readable');
    process.kill(-leader.pid, 'SIGKILL');
    return [await text(leader.stdout), await outcome(() => process.kill(-plain.pid, 0)), plain.kill()];
  },

  async processes_get_other_signals() {
    const child = node(IDLE);
    child.kill('SIGUSR2');
    return once(child, 'exit');
  },

  async processes_inherit_descriptors() {
    return text(node('fs.writeSync(3, "a")', { stdio: ['ignore', 'ignore', 'ignore', 'pipe'] }).stdio[3]);
  },

  async files_in_the_temporary_folder() {
    const folder = await fs.promises.mkdtemp(join(fs.realpathSync(tmpdir()), 'probe-'));
    await fs.promises.writeFile(join(folder, 'module.mjs'), 'export default import.meta.url');
    const seen = [
      fs.realpathSync(folder),
      fs.realpathSync.native(folder),
      await fs.promises.realpath(folder),
      await promisify(fs.realpath.native)(folder),
      String(execFileSync('pwd', { cwd: folder })).trim(),
      String(execFileSync(process.execPath, ['-p', 'process.cwd()'], { cwd: folder })).trim(),
      (await import(join(folder, 'module.mjs'))).default.slice('file://'.length, -'/module.mjs'.length),
    ];
    const mode = fs.statSync(folder).mode.toString(8);
    fs.rmSync(folder, { recursive: true });
    return [mode, ...seen.map((path) => path === folder)];
  },

  async files_that_are_random() {
    const [first, second] = [Buffer.alloc(16), Buffer.alloc(16)];
    const handle = await fs.promises.open('/dev/urandom');
    const counts = [fs.readSync(fs.openSync('/dev/urandom'), first), (await handle.read(second)).bytesRead];
    await handle.close();
    return [counts, first.equals(second)];
  },

  async identity_is_consistent() {
    await sleep(1);
    const instant = globalThis.Temporal?.Now.instant().epochMilliseconds ?? Date.now();
    const uuid = require('node:crypto').randomUUIDv7?.().replace('-', '').slice(0, 12);
    return [instant, uuid ? parseInt(uuid, 16) : instant].map((time) => Math.abs(time - Date.now()) < 600_000);
  },
};

async function main(names) {
  if (names.length === 0) console.log(...Object.keys(PROBES));
  for (const name of names) console.log(`${name}: ${JSON.stringify(await PROBES[name]())}`);
  process.exit();
}

main(process.argv.slice(2));
