// The children of processes.test.mjs. The first argument names the role.
const { spawn } = require('node:child_process');
const fs = require('node:fs');

const say = (text) => process.stdout.write(text);

const roles = {
  copy: () => process.stdin.pipe(process.stdout),
  copyBlocking: () => fs.writeFileSync(1, fs.readFileSync(0, 'utf8')),
  copyByPath: () => fs.createReadStream('/dev/stdin').pipe(fs.createWriteStream('/dev/stdout')),
  copyByHandle: async () => fs.promises.writeFile('/dev/stdout', await fs.promises.readFile('/dev/stdin')),
  delegate: () => spawn(process.execPath, [__filename, 'copy'], { stdio: 'inherit' }),

  describe() {
    const { argv, env, execArgv } = process;
    say(JSON.stringify({ argument: argv[3], greeting: env.GREETING, folder: process.cwd(), options: execArgv }));
    // Neither of these keeps the process alive.
    process.stdin.resume().pause();
    setInterval(() => {}, 1000).unref();
  },

  trap() {
    process.once('SIGTERM', say);
    setInterval(() => {}, 10_000);
    say('ready');
  },

  flood() {
    process.stdout.once('error', (first) => {
      try {
        fs.writeSync(1, 'more');
      } catch (second) {
        process.stderr.write(`${first.code} ${second.code}`);
      }
    });
    say(Buffer.alloc(1 << 22));
  },

  lingers() {
    process.exitCode = 3;
    process.on('beforeExit', () => say('beforeExit '));
    process.once('beforeExit', () => setTimeout(say, 1000, 'timer '));
    process.on('exit', () => say('exit'));
  },

  throws() {
    process.on('exit', (code) => say(`exit ${code}`));
    setTimeout(() => {
      throw new Error('thrown');
    }, 1000);
  },

  recovers() {
    const raise = (message) => {
      throw new Error(message);
    };
    process.on('uncaughtException', ({ message }) => (message === 'last' ? raise('fatal') : say(`${message} `)));
    setTimeout(raise, 100, 'timer');
    setTimeout(() => {
      setImmediate(raise, 'immediate');
      setImmediate(async () => raise('rejection'));
    }, 100);
    setTimeout(raise, 200, 'last');
  },

  threads: () => new (require('node:worker_threads').Worker)('', { eval: true }),
  aborts: () => process.abort(),
};

roles[process.argv[2]]();
