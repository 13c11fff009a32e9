#!/usr/bin/env bash
# clippy on the library with each feature alone, and with each set of those that shape each other's code.
set -euo pipefail
cd "$(dirname "$0")/.."
source ci/toolchain.sh

alone=$(features_of_coreheap)
for features in {,tiny},{,serde},{,profile},{,override} $alone; do
  # `clippy` is `check` with more lints, and unlike it can deny warnings without a rebuild.
  cargo clippy -q --package coreheap --lib --features "$features" -- -D warnings
done
# Only this feature has C's table of slots.
cargo test -q --package coreheap --lib --features override slot_table
