#!/usr/bin/env bash
# The program that counts locks and shared writes builds, and knows every lock that it meets.
set -euo pipefail
cd "$(dirname "$0")/../benches/compare"

scaling=(cargo run -q --locked --no-default-features --features scaling --bin scaling --)
"${scaling[@]}" --cpus 2,16 --scale 0.001 malloc-realloc replace-medium handoff waves
"${scaling[@]}" --cpus 2,256 --scale 0.001 --wandering
