// The proxy copies its server's standard error to its own standard output, among the messages.
import { spawn } from 'node:child_process';

const server = spawn(`exec ${process.argv[2]}`, { shell: true });
server.stdin.on('error', () => {});
server.on('close', () => process.stdin.destroy());
process.stdin.pipe(server.stdin);
server.stdout.pipe(process.stdout);
server.stderr.pipe(process.stdout);
