#!/usr/bin/env bash
# The README's test command, and the tests of heaps.
set -euo pipefail
cd "$(dirname "$0")/.."

cargo test
cargo test --features heaps --test heaps
