// Prints a line from each source of randomness, and then what the machine looks like.
import crypto from 'node:crypto';
import os from 'node:os';
import vm from 'node:vm';

const draws = [
  Math.random(),
  vm.runInNewContext('Math.random()'),
  crypto.randomUUID(),
  crypto.randomInt(2 ** 40),
  crypto.randomBytes(8).toString('hex'),
  globalThis.crypto.randomUUID(),
  globalThis.crypto.getRandomValues(new Uint32Array(2)).join(),
];
for (const draw of draws) console.log(draw);

const processFacts = [process.pid, process.ppid, process.memoryUsage(), process.memoryUsage.rss(), process.cpuUsage()];
const machineFacts = [os.loadavg(), os.freemem(), os.totalmem(), os.cpus(), os.availableParallelism(), os.networkInterfaces()];
console.log(JSON.stringify([os.hostname(), ...processFacts, ...machineFacts]));
