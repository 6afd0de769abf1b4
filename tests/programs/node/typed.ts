// TypeScript that must be compiled, not just stripped of its types.
enum Delay {
  Long = 50,
}

const deadline = setTimeout(() => process.exit(1), Delay.Long);
setTimeout(() => setTimeout(() => clearTimeout(deadline), 1), 1);
