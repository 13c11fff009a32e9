#!/usr/bin/env bash
# With nothing set, valgrind and AddressSanitizer each find a double free, an overflow, a use after
# free and a leak, and heaptrack sees every block.
set -euo pipefail
cd "$(dirname "$0")/.."
source ci/toolchain.sh
use_packages valgrind heaptrack zstd

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
host=$(rustc -vV | sed -n 's/^host: //p')
target=${CARGO_TARGET_DIR:-target}/checkers

# build NAME FEATURES [RUSTC_FLAG]
build() {
  RUSTFLAGS=${3:-} cargo build -q --release -p coreheap --features "$2" --target "$host" --target-dir "$target"
  rustc -O -g ${3:+"$3"} --edition 2024 -o "$work/$1" ci/checkers/bugs.rs \
    --extern "coreheap=$target/$host/release/libcoreheap.rlib" -L "$target/$host/release/deps"
}

# expect pass|fail TEXT COMMAND...
expect() {
  local outcome=pass
  timeout 300 "${@:3}" >"$work/output" 2>&1 || outcome=fail
  if [[ $outcome != "$1" ]] || ! grep -q "$2" "$work/output"; then
    cat "$work/output"
    echo "expected '${*:3}' to $1, with: $2"
    exit 1
  fi
}

build plain ""
build override override
RUSTC_BOOTSTRAP=1 build asan "" -Zsanitizer=address

memcheck=(valgrind -q --leak-check=full --errors-for-leak-kinds=definite --error-exitcode=1)
for program in "$work/plain" "$work/override"; do
  expect pass "bypass: false" "$program" none
  expect pass "bypass: true" env COREHEAP_BYPASS=on "$program" none
  expect pass "bypass: true" "${memcheck[@]}" "$program" none
  expect fail "Invalid free" "${memcheck[@]}" "$program" double-free
  expect fail "0 bytes after a block of size 37" "${memcheck[@]}" "$program" overflow
  expect fail "inside a block of size 37 free'd" "${memcheck[@]}" "$program" use-after-free
  expect fail "are definitely lost" "${memcheck[@]}" "$program" leak
  expect pass "bypass: false" valgrind -q --tool=callgrind --callgrind-out-file=/dev/null "$program" none

  expect pass "leaked allocations:[[:space:]]*100[0-9]$" heaptrack -o "$work/trace" "$program" leak
  expect pass "bypass: false" env COREHEAP_BYPASS=off heaptrack -o "$work/trace" "$program" none
done
expect pass "bypass: false" env COREHEAP_BYPASS=off "${memcheck[@]}" "$work/plain" overflow

expect pass "bypass: true" "$work/asan" none
expect fail "attempting double-free" "$work/asan" double-free
expect fail "heap-buffer-overflow" "$work/asan" overflow
expect fail "heap-use-after-free" "$work/asan" use-after-free
expect fail "detected memory leaks" "$work/asan" leak
echo "every checker saw every mistake"
