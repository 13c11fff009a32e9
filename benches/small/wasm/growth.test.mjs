// Linear memory never shrinks, so the heap must reuse it, and grow it by no more than it needs.
import assert from "node:assert/strict";
import { test } from "node:test";
import { build, instantiate, PAGE } from "./build.mjs";

const MIB = 1 << 20;
const GIB = 1024 * MIB;
/** The most that a block's tag and rounding, and a new region's records, can add to a request. */
const OVERHEAD = 11 + 16;

/** A new instance, which checks that no two ranges overlap and that live blocks keep their ends. */
class Heap {
  #wasm;
  #ranges = new Set();
  #stamp = 0;

  constructor(module) {
    this.#wasm = instantiate(module);
    this.start = this.end;
    this.#claim({ address: 0, size: this.start });
  }

  get end() {
    return this.#wasm.memory.buffer.byteLength;
  }

  #bytes(block) {
    return new Uint8Array(this.#wasm.memory.buffer, block.address, block.size);
  }

  #claim(block) {
    for (const other of this.#ranges) {
      const apart = block.address + block.size <= other.address || other.address + other.size <= block.address;
      assert(apart, "two ranges overlap");
    }
    this.#ranges.add(block);
    const bytes = this.#bytes(block);
    block.stamp = bytes[0] = bytes[block.size - 1] = (this.#stamp++ % 255) + 1;
    return block;
  }

  #check(block) {
    const bytes = this.#bytes(block);
    assert(bytes[0] === block.stamp && bytes[block.size - 1] === block.stamp, "a live range has changed");
  }

  #request(size, align, call) {
    const before = this.end;
    const address = call() >>> 0;
    const most = address ? Math.ceil((size + OVERHEAD + Math.max(align - 8, 0)) / PAGE) * PAGE : 0;
    assert(this.end - before <= most, `${size} bytes grew the memory by ${this.end - before}`);
    assert.equal(address % align, 0);
    return address ? { address, size, align } : null;
  }

  alloc(size, align = 8) {
    const block = this.#request(size, align, () => this.#wasm.alloc(size, align));
    return block && this.#claim(block);
  }

  resize(old, size) {
    const block = this.#request(size, old.align, () => this.#wasm.resize(old.address, old.size, old.align, size));
    if (!block) return null;
    assert.equal(this.#bytes(block)[0], old.stamp);
    if (size >= old.size) this.#check({ ...old, address: block.address });
    this.#ranges.delete(old);
    return this.#claim(block);
  }

  free(block) {
    this.#check(block);
    this.#ranges.delete(block);
    this.#wasm.dealloc(block.address, block.size, block.align);
  }

  /** The host takes pages for itself. */
  hostGrows(pages) {
    this.#claim({ address: this.#wasm.memory.grow(pages) * PAGE, size: pages * PAGE });
  }

  checkAll() {
    this.#ranges.forEach((block) => this.#check(block));
  }
}

// The second build traps on any arithmetic that overflows.
for (const profile of ["small", "checked"]) {
  const module = new WebAssembly.Module(build("core-heap", profile));
  const heapTest = (name, body) =>
    test(`${name} (${profile})`, () => {
      const heap = new Heap(module);
      body(heap);
      heap.checkAll();
    });

  heapTest("two large blocks, freed in order, are reused", (heap) => {
    let settled;
    for (let round = 1; round <= 100_000; round++) {
      [heap.alloc(330_000), heap.alloc(331_000)].forEach((block) => heap.free(block));
      if (round === 2) settled = heap.end;
    }
    assert.equal(heap.end, settled);
  });

  heapTest("a buffer that is replaced by ever larger ones", (heap) => {
    let buffer = heap.alloc(PAGE);
    while (buffer.size < 4 * MIB) {
      const larger = heap.alloc(buffer.size + PAGE);
      heap.free(buffer);
      buffer = larger;
    }
    console.log(`  linear memory is ${(heap.end / buffer.size).toFixed(2)} times the last buffer`);
    assert(heap.end <= 3.25 * buffer.size);
  });

  heapTest("the last block grows where it lies, by the pages that it lacks", (heap) => {
    let block = heap.alloc(1000);
    const { address } = block;
    while (block.size < 64 * MIB) block = heap.resize(block, Math.floor(block.size * 1.3));
    assert.equal(block.address, address);
    assert.equal(heap.end, Math.ceil((address + block.size + 4) / PAGE) * PAGE);
  });

  for (const [name, between] of [["joined on", () => {}], ["after the host's", (heap) => heap.hostGrows(1)]]) {
    heapTest(`every size near a page, in pages ${name}`, (heap) => {
      for (let size = PAGE - 128; size <= PAGE + 128; size++) {
        const before = (between(heap), heap.end);
        const block = heap.alloc(size);
        // Its last page is the memory's last: nothing was added that it does not need.
        assert(heap.end === before || heap.end - (block.address + size) < PAGE + 16);
      }
    });
  }

  heapTest("every size near a page, in a heap that is new", (heap) => {
    for (let size = PAGE - 128; size <= PAGE + 128; size++) {
      // Instances reserve address space, and are collected late, so only the edge gets new ones.
      const fresh = Math.abs(size - (PAGE - 20)) <= 8 ? new Heap(module) : heap;
      fresh.free(fresh.alloc(size));
      assert.equal(fresh.end - fresh.start, size <= PAGE - 20 ? PAGE : 2 * PAGE);
    }
  });

  heapTest("free gaps of over 16 MiB are reused", (heap) => {
    const sizes = [17, 40, 100, 300].map((size) => size * MIB);
    const gaps = sizes.map((size) => [heap.alloc(size), heap.alloc(1000)][0]);
    const { end } = heap;
    gaps.forEach((gap) => heap.free(gap));
    for (const size of [299 * MIB, 17 * MIB, 20 * MIB, 19 * MIB, 100 * MIB]) assert(heap.alloc(size));
    assert.equal(heap.end, end);
  });

  heapTest("all 4 GiB can be used, and then a request gets null", (heap) => {
    const blocks = [];
    for (let size = GIB; size >= 1; size /= 2) {
      for (let block; (block = heap.alloc(size)); ) blocks.push(block);
    }
    assert.equal(heap.end, 4 * GIB);
    const last = blocks.reduce((a, b) => (a.address > b.address ? a : b));
    assert(last.address + last.size > 4 * GIB - 32);
    assert.equal(heap.resize(last, last.size + PAGE), null);
    assert.equal(heap.resize(blocks[0], 2 * GIB - 8), null);

    // They merge into one free block of more than 2 GiB.
    blocks.forEach((block) => heap.free(block));
    const [low, aligned] = [heap.alloc(2 * GIB - 8), heap.alloc(GIB / 2, GIB)];
    assert(low && aligned.address > 2 * GIB);
    assert.equal(heap.alloc(2 * GIB - 8), null);
  });

  heapTest("random calls, while the host grows the memory between them", (heap) => {
    let state = 1;
    const below = (limit) => (state = (state * 48271) % 0x7fffffff) % limit;
    const size = () => 1 + below(1 << below(20));
    heap.hostGrows((2 * GIB - 4 * MIB) / PAGE);
    const slots = new Array(100).fill(null);
    for (let step = 0; step < 20_000; step++) {
      const slot = below(slots.length);
      if (below(100) === 0) heap.hostGrows(1 + below(2));
      else if (!slots[slot]) assert((slots[slot] = heap.alloc(size(), 1 << below(1 + below(18)))));
      else if (below(2)) assert((slots[slot] = heap.resize(slots[slot], size())));
      else slots[slot] = heap.free(slots[slot]);
    }
    assert(heap.end > 2 * GIB);
  });
}
