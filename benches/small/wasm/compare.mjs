// Compares coreheap with talc and Rust's default: node compare.mjs [size] [memory] [speed]
//
// It fails if coreheap is larger than talc, or ends with more memory than either. Those figures
// are the same on every run. Speed is only printed.
import assert from "node:assert/strict";
import { build, instantiate, PAGE } from "./build.mjs";

const CONTESTANTS = { coreheap: "core-heap", talc: "talc", default: "" };
const PROFILES = { "opt-level z": "small", "opt-level 3": "stripped" };
const SEEDS = 20;
const ROUNDS = 21;

const mapValues = (object, map) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, map(value, key)]));
const median = (numbers) => numbers.toSorted((a, b) => a - b)[numbers.length >> 1];
const rounded = (number) => Number(number.toFixed(2));

function check(holds, complaint) {
  if (!holds) {
    console.error(`FAILED: ${complaint}`);
    process.exitCode = 1;
  }
}

/** Each contestant's module with the workloads, and the workloads' numbers by name. */
function withWorkloads(profile) {
  const modules = mapValues(CONTESTANTS, (feature) => new WebAssembly.Module(build(`workloads ${feature}`, profile)));
  const { workload_count, workload_name } = instantiate(modules.coreheap);
  const workloads = {};
  for (let workload = 0; workload < workload_count(); workload++) {
    let name = "";
    for (let byte; (byte = workload_name(workload, name.length)); ) name += String.fromCharCode(byte);
    workloads[name] = workload;
  }
  return { modules, workloads };
}

function size() {
  const table = mapValues(PROFILES, (profile) => mapValues(CONTESTANTS, (feature) => build(feature, profile).length));
  console.log("Bytes of a module that exports alloc, alloc_zeroed, realloc and dealloc");
  console.table(table);
  for (const [profile, row] of Object.entries(table)) check(row.coreheap <= row.talc, `larger than talc at ${profile}`);
}

function memory() {
  const { modules, workloads } = withWorkloads("stripped");
  const finalPages = (module, workload, seed) => {
    const { run_workload, memory } = instantiate(module);
    run_workload(workload, seed);
    return memory.buffer.byteLength / PAGE;
  };
  const table = mapValues(workloads, (workload) =>
    mapValues(modules, (module) => {
      let pages = 0;
      for (let seed = 0; seed < SEEDS; seed++) pages += finalPages(module, workload, seed);
      return pages / SEEDS;
    }),
  );
  console.log(`Final linear memory in 64 KiB pages: the mean of ${SEEDS} seeds, each in a new instance`);
  console.table(table);
  for (const [name, row] of Object.entries(table)) {
    check(row.coreheap <= Math.min(row.talc, row.default), `not the leanest on "${name}"`);
  }
}

function speed() {
  for (const [title, profile] of Object.entries(PROFILES)) {
    const { modules, workloads } = withWorkloads(profile);
    const table = mapValues(workloads, (workload) => {
      const instances = Object.entries(mapValues(modules, instantiate));
      const times = mapValues(modules, () => []);
      // The rounds before 0 let the engine compile and the memory grow.
      for (let round = -3; round < ROUNDS; round++) {
        const checksums = instances.map(([name, { run_workload }]) => {
          const started = performance.now();
          const checksum = run_workload(workload, round);
          if (round >= 0) times[name].push(performance.now() - started);
          return checksum;
        });
        assert.equal(new Set(checksums).size, 1);
        instances.push(instances.shift());
      }
      const ratio = median(times.coreheap.map((time, round) => time / times.talc[round]));
      return { ...mapValues(times, (list) => rounded(median(list))), "coreheap / talc": rounded(ratio) };
    });
    console.log(`Milliseconds at ${title}: the median of ${ROUNDS} interleaved rounds`);
    console.table(table);
  }
}

const parts = { size, memory, speed };
const asked = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(parts);
for (const name of asked) assert(Object.hasOwn(parts, name), `${name}: expected size, memory or speed`);
for (const name of asked) parts[name]();
