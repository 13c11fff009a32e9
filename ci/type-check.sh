#!/usr/bin/env bash
# clippy, with warnings denied, for the systems that cannot be run here.
set -euo pipefail
cd "$(dirname "$0")/.."
source ci/toolchain.sh

targets=(aarch64-apple-darwin x86_64-pc-windows-msvc x86_64-unknown-freebsd)
use_targets "${targets[@]}"

for target in "${targets[@]}"; do
  echo "$target"
  cargo clippy -q -p coreheap --target "$target" --all-targets -- -D warnings
  cargo clippy -q -p coreheap --target "$target" --lib --features counting,tiny -- -D warnings
done
