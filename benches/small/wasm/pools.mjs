// Measures the pools under the model of a terminal: node pools.mjs [--memory-only]
//
// It fails if a memory target is missed.
import { build, PAGE } from "./build.mjs";

const [option] = process.argv.slice(2);
if (option !== undefined && option !== "--memory-only") {
  console.error(`unknown option ${option}: the only one is --memory-only`);
  process.exit(2);
}
const module = new WebAssembly.Module(build("", "stripped", { module: "terminals" }));
const [KIB, ITEM] = [1024, 400 * 1024];
const [FIRST, FURTHER, ROUNDS] = [5, 32, 101];

// Linear memory and live bytes in a new instance: at the start, and after each terminal.
function fill(contestant) {
  const { exports } = new WebAssembly.Instance(module);
  const steps = [{ memory: exports.memory.buffer.byteLength, live: 0 }];
  while (steps.length <= FIRST + FURTHER) {
    const live = steps.at(-1).live + exports[contestant]();
    steps.push({ memory: exports.memory.buffer.byteLength, live });
  }
  return steps;
}

const runs = { baseline: fill("baseline"), shared: fill("shared") };
const added = (steps, from, to, what) => steps[to][what] - steps[from][what];

function report(title, from, to, per, slack) {
  const baseline = added(runs.baseline, from, to, "memory");
  const [shared, live] = ["memory", "live"].map((what) => added(runs.shared, from, to, what));
  const met = shared <= live + slack;
  const kib = (bytes) => `${bytes / per / KIB} KiB`;
  console.log(
    `${title}: baseline +${kib(baseline)}, SharedPool +${kib(shared)},`,
    `live items ${kib(live)}: ${met ? "met" : "MISSED"}`,
  );
  if (!met) process.exitCode = 1;
}

console.log(`Linear memory before any terminal: ${runs.shared[0].memory / KIB} KiB`);
report(`${FIRST} filled terminals`, 0, FIRST, 1, ITEM + PAGE);
// The live items of these come to whole pages, so no rounding needs to be allowed for.
report(`Each of ${FURTHER} further terminals`, FIRST, FIRST + FURTHER, FURTHER, 0);

if (option === undefined) {
  const times = { baseline: [], shared: [] };
  for (let round = 0; round < ROUNDS; round++) {
    for (const contestant of round % 2 ? ["baseline", "shared"] : ["shared", "baseline"]) {
      const { exports } = new WebAssembly.Instance(module);
      const start = performance.now();
      exports[contestant]();
      times[contestant].push(performance.now() - start);
    }
  }
  const median = (values) => values.sort((a, b) => a - b)[values.length >> 1];
  const [baseline, shared] = [median(times.baseline), median(times.shared)];
  console.log(
    `Scrolling 16 MB: baseline ${baseline.toFixed(2)} ms, SharedPool ${shared.toFixed(2)} ms`,
    `(${(shared / baseline).toFixed(3)} x)`,
  );
}
