// The proxy copies bytes and reads none of them. It exits when its server does.
import { spawn } from 'node:child_process';

const server = spawn(`exec ${process.argv[2]}`, { shell: true, stdio: ['pipe', 'pipe', 'inherit'] });
server.stdin.on('error', () => {});
server.on('close', () => process.stdin.destroy());
process.stdin.pipe(server.stdin);
server.stdout.pipe(process.stdout);
