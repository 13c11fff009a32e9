#!/usr/bin/env bash
# The heap and the pools in WebAssembly, under node: their tests, and their limits on size and memory.
set -euo pipefail
cd "$(dirname "$0")/.."
source ci/toolchain.sh
command -v node >/dev/null || use_packages nodejs
target=wasm32-unknown-unknown
use_targets $target

CARGO_TARGET_WASM32_UNKNOWN_UNKNOWN_RUNNER="node $PWD/ci/wasm-test-runner.mjs" \
  cargo test -q -p coreheap --target $target --test pool_contract --test pool_properties --test pool_wasm \
  --test tiny_backend --test tiny_contract

cd benches/small/wasm
cargo clippy -q --target $target --examples --features core-heap,workloads -- -D warnings
node growth.test.mjs
node threads.test.mjs
node compare.mjs size memory
node pools.mjs --memory-only
