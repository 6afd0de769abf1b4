// Each read is decoded by itself, so a character that spans two reads is silently garbled.
import { lookup, serve } from '../kit/stdio.mjs';

async function* lines() {
  let rest = '';
  for await (const chunk of process.stdin) {
    const complete = (rest + chunk.toString()).split('\n');
    rest = complete.pop();
    yield* complete;
  }
}

await serve({ lookup }, { lines: lines() });
