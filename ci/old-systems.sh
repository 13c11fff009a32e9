#!/usr/bin/env bash
# coreheap and its C library run on glibc 2.17. coreheap runs under valgrind, and needs no symbol newer
# than std does.
set -euo pipefail
cd "$(dirname "$0")/.."
source ci/toolchain.sh
use_packages valgrind

old=$coreheap_cache/glibc-2.17
[[ -d $old/lib/gcc ]] ||
  micromamba create -q -y -p "$old" -c conda-forge --no-deps sysroot_linux-64=2.17 libgcc libgcc-devel_linux-64
sysroot=$old/x86_64-conda-linux-gnu/sysroot
usual_target=${CARGO_TARGET_DIR:-target}
export CARGO_TARGET_DIR=target/old-systems
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Linked against this glibc, the program asks for no later version than an empty one with threads.
newest() { readelf --version-info "$1" | grep -o 'GLIBC_[0-9.]*' | sort -V | tail -n 1; }
rustc -O -o "$work/empty" - <<<'fn main() { std::thread::spawn(|| ()).join().unwrap() }'
cargo build -q --release -p coreheap --lib
cat >"$work/ours.rs" <<'RUST'
#[global_allocator]
static ALLOC: coreheap::CoreHeap = coreheap::CoreHeap;
fn main() { std::thread::spawn(|| print!("{}", coreheap::stats().fast_path)).join().unwrap() }
RUST
build_ours() {
  rustc -O -o "$work/ours" --edition 2024 --extern "coreheap=$CARGO_TARGET_DIR/release/libcoreheap.rlib" \
    -L "$CARGO_TARGET_DIR/release/deps" "$work/ours.rs" "$@"
}
build_ours
native=$("$work/ours")
echo "with coreheap: $(newest "$work/ours"), without: $(newest "$work/empty")"
[[ $(newest "$work/ours") == "$(newest "$work/empty")" ]]
[[ $(COREHEAP_BYPASS=off valgrind -q --error-exitcode=1 "$work/ours") == portable ]]

COREHEAP_TEST_RUNNER="env COREHEAP_BYPASS=off valgrind -q --error-exitcode=1" \
  cargo test -q -p coreheap --test heap -- provenance:: moving_threads --skip rseq_ --skip _cpus --skip no_cache \
  --skip portable_1_arena --skip decay_0 --skip small_cache

# The tests, linked against the old one.
flags=("-Clink-arg=--sysroot=$sysroot" "-Clink-arg=-B$sysroot/usr/lib64" "-L$sysroot/usr/lib64" "-L$sysroot/lib64" "-L$old/lib")
loader=$sysroot/lib64/ld-linux-x86-64.so.2
heap=$(cargo rustc -q --profile test -p coreheap --test heap --message-format json -- "${flags[@]}" \
  "-Clink-arg=-Wl,--dynamic-linker=$loader" |
  grep -o '"executable":"[^"]*' | cut -d'"' -f4)
LD_LIBRARY_PATH=$sysroot/lib64:$old/lib \
  "$heap" contract:: provenance:: stress:: fork:: at_once_on_purge --skip _cpus --skip no_cache --skip thousand

# A program that was linked against the old one finds rseq at run time where there is one.
build_ours "${flags[@]}"
[[ $("$loader" --library-path "$sysroot/lib64:$old/lib" "$work/ours") == portable ]]
[[ $("$work/ours") == "$native" ]]

# The C library, where libpthread is the one library that is initialised first.
unwinder=$(find "$old/lib/gcc" -name libgcc_eh.a -printf %h -quit)
cargo rustc -q -p coreheap-malloc --release --target-dir "$usual_target" -- "${flags[@]}" "-L$unwinder"
library=$work/libcoreheap_malloc.so
cp "$usual_target/release/libcoreheap_malloc.so" "$library"
old_cc() {
  cc -O1 -w -fno-builtin -pthread "--sysroot=$sysroot" "-B$sysroot/usr/lib64" "-L$sysroot/usr/lib64" "-L$sysroot/lib64" \
    -idirafter /usr/include -idirafter /usr/include/x86_64-linux-gnu \
    "-L$work" "-Wl,--dynamic-linker=$loader,-rpath,$sysroot/lib64:$work" "$@"
}
old_cc -shared -fPIC capi/tests/fork_library.c -o "$work/libfork.so"
old_cc capi/tests/fork.c -lfork -o "$work/fork"
old_cc capi/tests/errno.c -o "$work/errno"
old_cc capi/tests/misuse.c -ldl -o "$work/misuse"
for test in "fork 300" errno misuse; do
  # shellcheck disable=SC2086
  timeout 300 env LD_PRELOAD="$library" LD_LIBRARY_PATH="$sysroot/lib64" "$work/"$test
done
