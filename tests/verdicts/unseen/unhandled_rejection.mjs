// Two queries are awaited in turn, so a cancel leaves one rejection unhandled, which ends Node.
import { lookup, query, serve } from '../kit/stdio.mjs';

async function search(text, signal) {
  const notes = lookup(text, signal);
  const authors = query(signal);
  const found = await notes;
  await authors;
  return found;
}

await serve({ search });
