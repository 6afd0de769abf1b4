// A correct proxy from stdio to stdio. Tests plant mistakes in copies of it.
import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';

const child = spawn(process.argv[2], { stdio: ['pipe', 'pipe', 'inherit'] });

function relay(input, output) {
  const pass = (line) => output.write(`${JSON.stringify(JSON.parse(line))}\n`);
  output.on('error', () => {});
  return createInterface({ input }).on('line', pass);
}

relay(process.stdin, child.stdin).on('close', () => child.stdin.end());
relay(child.stdout, process.stdout);
child.on('close', () => process.stdin.destroy());
