#!/usr/bin/env bash
# The soak, which is too long for `cargo test`. Its two setups run side by side, for 80 s.
set -euo pipefail
cd "$(dirname "$0")/.."

cargo test --features heaps --test heap -- --ignored --test-threads 2 soak::
