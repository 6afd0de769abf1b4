// Overlapping calls share a variable of the module.
import { query, serve } from '../kit/stdio.mjs';

let topic;

await serve({
  async search(text, signal) {
    topic = text;
    await query(signal);
    return `hits for ${topic}`;
  },
});
