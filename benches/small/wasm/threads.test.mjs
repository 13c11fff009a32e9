// A module with atomics shares its memory between threads, so there the heap has a lock.
import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { isMainThread, Worker, workerData } from "node:worker_threads";
import { build } from "./build.mjs";

const THREADS = 4;
const PAGES = 1024;
// The prebuilt standard library has no atomics, but the module uses none of its shared state.
// Nor does optimised code here use the stack in linear memory, which the threads would share.
const LINKER = ["--shared-memory", "--import-memory", `--max-memory=${PAGES << 16}`, "--no-check-features"];
const FLAGS = ["-Ctarget-feature=+atomics", ...LINKER.map((flag) => `-Clink-arg=${flag}`)].join(" ");

function churn({ module, memory, arrived, id }) {
  const { alloc, dealloc } = new WebAssembly.Instance(module, { env: { memory } }).exports;
  Atomics.add(arrived, 0, 1);
  while (Atomics.load(arrived, 0) < THREADS);

  const view = new DataView(memory.buffer);
  const blocks = [];
  for (let step = 0; step < 300_000; step++) {
    const [slot, size] = [(step * 7) % 64, 8 + ((step * 37) % 500)];
    if (blocks[slot]) {
      const [address, oldSize, stamp] = blocks[slot];
      assert.equal(view.getUint32(address), stamp, "another thread got this block too");
      dealloc(address, oldSize, 8);
    }
    const [address, stamp] = [alloc(size, 8), step * THREADS + id];
    assert.notEqual(address, 0);
    view.setUint32(address, stamp);
    blocks[slot] = [address, size, stamp];
  }
}

if (isMainThread) {
  test("threads never get the same block", { timeout: 600_000 }, async () => {
    const module = new WebAssembly.Module(build("core-heap", "stripped", { rustflags: FLAGS }));
    const memory = new WebAssembly.Memory({ initial: 32, maximum: PAGES, shared: true });
    // A view of a shared memory does not follow its growth, so the heap gets its pages first.
    const { alloc, dealloc } = new WebAssembly.Instance(module, { env: { memory } }).exports;
    dealloc(alloc(4 << 20, 8), 4 << 20, 8);

    const arrived = new Int32Array(new SharedArrayBuffer(4));
    const start = (_, id) => new Worker(new URL(import.meta.url), { workerData: { module, memory, arrived, id } });
    const workers = Array.from({ length: THREADS }, start);
    try {
      const codes = await Promise.all(workers.map((worker) => once(worker, "exit")));
      assert.deepEqual(codes.flat(), new Array(THREADS).fill(0));
    } finally {
      workers.forEach((worker) => worker.terminate());
    }
  });
} else {
  churn(workerData);
}
