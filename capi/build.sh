#!/usr/bin/env bash
# Builds target/release/libcoreheap_malloc.so and libcoreheap_malloc.a.
#
# The archive that rustc makes exports all of Rust's standard library, and would clash with any other
# Rust in a program. So it is linked into one object, which exports only the C interface.
set -euo pipefail
capi=$(dirname "$(realpath "$0")")
name=libcoreheap_malloc
# The number changes only if a function of coreheap.h is removed or changes its meaning.
soname=$name.so.0

COREHEAP_SONAME=$soname cargo rustc --release --locked --manifest-path "$capi/Cargo.toml" \
  --crate-type cdylib,staticlib
cd "${CARGO_TARGET_DIR:-$capi/../target}/release"
ln -sf $name.so $soname

work=$(mktemp -d -p .)
trap 'rm -rf "$work"' EXIT
# A static program keeps its runtime's C++ operators, so that it can replace them as usual.
nm -D --defined-only $name.so | awk '$3 !~ /^_Z/ { print $3 }' >"$work/exports"
mapfile -t roots < <(sed 's/^/--undefined=/' "$work/exports")
ld -r --gc-sections --force-group-allocation "${roots[@]}" $name.a -o "$work/coreheap.o"
# A static glibc has a `__register_atfork` that must win.
objcopy --keep-global-symbols="$work/exports" --weaken-symbol=__register_atfork \
  --remove-section=.llvmbc --remove-section=.llvmcmd "$work/coreheap.o"
# What only the discarded code imported would draw warnings in a static link.
nm -u "$work/coreheap.o" | awk '{ print $2 }' >"$work/imports"
objcopy --strip-debug --strip-unneeded-symbols="$work/imports" "$work/coreheap.o"
ar crsD "$work/$name.a" "$work/coreheap.o"
mv "$work/$name.a" .
