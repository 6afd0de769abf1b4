// Each read yields one line at most, so a second message in the same read waits for more input.
import { lookup, serve } from '../kit/stdio.mjs';

async function* readLines(stream) {
  let rest = '';
  for await (const chunk of stream.setEncoding('utf8')) {
    rest += chunk;
    const end = rest.indexOf('\n');
    if (end >= 0) {
      yield rest.slice(0, end);
      rest = rest.slice(end + 1);
    }
  }
}

await serve({ lookup }, { lines: readLines(process.stdin) });
