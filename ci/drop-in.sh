#!/usr/bin/env bash
# The C library under what programs do around `malloc`: `vfork`, filters, wrappers, debuggers, `dlopen`.
set -euo pipefail
cd "$(dirname "$0")/.."

capi/build.sh
target=$(realpath "${CARGO_TARGET_DIR:-target}")
shared=$target/release/libcoreheap_malloc.so
out=$target/drop-in
tests=capi/tests/drop-in
mkdir -p "$out"

# Each call must really be made.
build() { cc -O1 -fno-builtin -fno-plt -pthread -w "$tests/$1.c" "${@:3}" -o "$out/${2:-$1}"; }
run() { echo "${*//$target\//}" | cut -c-120 >&2 && timeout 100 env "$@"; }
preloaded() { run LD_PRELOAD="$shared" "$@"; }

for test in vfork unwind stepping loader confined tuning arena_max wrapped late_handlers; do build $test; done
for library in module wrappers locking; do build $library $library.so -shared -fPIC; done
build ../contract contract
for test in vfork blind_fork; do
  build $test $test-static -static "$target/release/libcoreheap_malloc.a"
done

for rseq in auto off; do
  preloaded COREHEAP_RSEQ=$rseq "$out/vfork"
done
run "$out/vfork-static"
run "$out/blind_fork-static"
for rseq in auto off; do
  preloaded COREHEAP_RSEQ=$rseq "$out/confined"
  for order in "$shared $out/wrappers.so" "$out/wrappers.so $shared"; do
    run LD_PRELOAD="$order" COREHEAP_RSEQ=$rseq COREHEAP_DECAY=20ms "$out/contract"
  done
  for what in threads exhausted; do
    run LD_PRELOAD="$shared $out/wrappers.so" COREHEAP_RSEQ=$rseq COREHEAP_DECAY=20ms "$out/wrapped" $what
  done
done
for order in "$shared $out/locking.so" "$out/locking.so $shared"; do
  run LD_PRELOAD="$order" COREHEAP_DECAY=20ms "$out/wrapped" exhausted
done
for what in keep undone pinned capped mmap_max mmap_threshold trim; do
  preloaded COREHEAP_DECAY=20ms "$out/tuning" $what
done
preloaded HEAP_COUNT=8 COREHEAP_CACHE=0 "$out/arena_max"
preloaded COREHEAP_CACHE=0 "$out/late_handlers"
preloaded "$out/unwind"
# Stepping is so slow that every call would find memory to be due.
preloaded COREHEAP_DECAY=never "$out/stepping"

for copy in {1..80}; do cp "$out/module.so" "$out/module-$copy.so"; done
preloaded COREHEAP_BACKGROUND=on COREHEAP_CACHE=0 "$out/loader" "$out"/module-*.so

build deep_binding
build deep_binding plug-in.so -shared -fPIC -Wl,--no-as-needed "-L${shared%/*}" -lcoreheap_malloc
preloaded "$out/deep_binding" "$out/plug-in.so"
