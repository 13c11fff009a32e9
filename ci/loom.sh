#!/usr/bin/env bash
# The loom models of the per-CPU heap.
set -euo pipefail
cd "$(dirname "$0")/.."

cargo build -q --locked --profile loom --package coreheap-loom-tests
models=${CARGO_TARGET_DIR:-target}/loom/models
# A model has one thread and uses statics, so several run at once in processes of their own.
"$models" --list | xargs -P "$(nproc)" -n 1 bash -o pipefail -c '"$0" "$1" 2>&1 | sed -n p' "$models"
