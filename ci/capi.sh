#!/usr/bin/env bash
# The C library, preloaded and linked, and the feature `override`.
set -euo pipefail
cd "$(dirname "$0")/.."
source ci/toolchain.sh
use_packages g++ libc++-14-dev libc++abi-14-dev libjemalloc-dev python3

capi/build.sh
target=$(realpath "${CARGO_TARGET_DIR:-target}")
shared=$target/release/libcoreheap_malloc.so
archive=$target/release/libcoreheap_malloc.a
out=$target/capi
tests=capi/tests
mkdir -p "$out"

# Whatever is exported replaces the program's own, so nothing may slip in.
exported=$(nm -D --defined-only --format=just-symbols "$shared")
[[ $(nm -g --defined-only --format=just-symbols "$archive") == "$(grep -v ^_Z <<<"$exported")" ]]
[[ $(grep -c '^_Z[nd][awl]' <<<"$exported") == 20 ]]
for name in $exported; do
  [[ $name == _Z[nd][awl]* || $name == __libc_* ]] && continue
  grep -qw "$name" docs/c-library.md capi/include/coreheap.h || { echo "$name is exported, but not documented" && exit 1; }
done

# The tests pass bad arguments on purpose, and each call must really be made.
flags=(-O1 -fno-builtin -pthread -w "-L$out" "-Wl,-rpath,$out")
run() { echo "${*//$target\//}" >&2 && timeout 100 env "$@"; }
preloaded() { run LD_PRELOAD="$shared" "$@"; }

cc "${flags[@]}" -shared -fPIC $tests/fork_library.c -o "$out/libfork.so"
cc "${flags[@]}" $tests/fork.c -lfork -o "$out/fork"
for test in contract errno misuse lifetime statistics bypassed host; do
  cc "${flags[@]}" $tests/$test.c -o "$out/$test"
done
for setting in COREHEAP_RSEQ=auto COREHEAP_RSEQ=off COREHEAP_CACHE=0; do
  for test in contract errno misuse; do
    preloaded $setting HEAP_COUNT=2 "$out/$test"
  done
done
preloaded COREHEAP_BYPASS=on "$out/bypassed"
preloaded "$out/fork" 2000
preloaded COREHEAP_RSEQ=off "$out/fork" 200

# The other library's constructor runs first: with the archive, and if a third takes `initfirst`.
cc "${flags[@]}" -shared -xc /dev/null -Wl,-z,initfirst -o "$out/libfirst.so"
cc "${flags[@]}" $tests/fork.c -lfork -Wl,--no-as-needed -lfirst -o "$out/fork-second"
cc "${flags[@]}" $tests/fork.c "$archive" -lfork -o "$out/fork-archive"
cc "${flags[@]}" -static $tests/fork.c $tests/fork_library.c "$archive" -o "$out/fork-static"
preloaded "$out/fork-second" 200
run "$out/fork-archive" 200
run "$out/fork-static" 50

# The bad setting gets its one line, so the environment was read although `malloc` came before libc.
check_lifetime() {
  local output
  output=$(run HEAP_COUNT=many "$@" 2>&1) || { echo "$output" && return 1; }
  [[ $(grep -c 'HEAP_COUNT="many"' <<<"$output") == 1 && $output == *allocated*ended ]]
}
check_lifetime LD_PRELOAD="$shared" "$out/lifetime" 100000
for linking in -pie -static; do
  cc "${flags[@]}" $linking $tests/lifetime.c "$archive" -o "$out/lifetime$linking"
  check_lifetime "$out/lifetime$linking" 100
done
cc "${flags[@]}" -static $tests/contract.c "$archive" -o "$out/contract-static"
run "$out/contract-static"

check_statistics() {
  "$@" 2>"$out/table" | python3 -c '
import sys, xml.etree.ElementTree as xml
heap = xml.parse(sys.stdin).getroot()
assert int(heap.find("system[@type=\"current\"]").get("size")) >= 40 << 20
assert len(heap.findall("heap/sizes/size")) > 0'
  grep -q '^coreheap: ' "$out/table"
}
cc "${flags[@]}" -static $tests/statistics.c "$archive" -o "$out/statistics-static"
check_statistics preloaded "$out/statistics"
check_statistics run "$out/statistics-static"

cc "${flags[@]}" $tests/jemalloc.c -ljemalloc -o "$out/jemalloc"
preloaded "$out/jemalloc"

cc "${flags[@]}" $tests/heaps.c "$archive" -o "$out/heaps"
run "$out/heaps"

compile() { c++ "${flags[@]}" -std=c++17 -fPIC -c "$tests/$1.cpp" "${@:3}" -o "$out/$2.o"; }
link() { cc "${flags[@]}" "$out/$1.o" "${@:3}" -o "$out/$1-$2"; }
ours=("-Wl,--no-as-needed" "$shared" "-Wl,-rpath,${shared%/*}")
libcxx=(-l:libc++.so.1 -l:libc++abi.so.1)
for test in operators replacing; do
  compile $test $test
  link $test libstdc++ -lstdc++
  link $test libc++ "${libcxx[@]}"
  for way in libstdc++ libc++; do preloaded "$out/$test-$way"; done
  link $test shared "${ours[@]}" -lstdc++
  link $test archive -u malloc "$archive" -lstdc++
  link $test static -static -u malloc "$archive" -lstdc++
  for way in shared archive static; do run "$out/$test-$way"; done
  link $test static-runtime "${ours[@]}" -l:libstdc++.a
  run "$out/$test-static-runtime"
  link $test jemalloc -Wl,--no-as-needed -ljemalloc -lstdc++
  preloaded "$out/$test-jemalloc"
done
link operators libstdc++.so -shared -lstdc++
link operators libc++.so -shared "${libcxx[@]}"
for way in libstdc++ libc++; do preloaded "$out/host" "$out/operators-$way.so"; done
compile replacing library -DONLY_OPERATORS
compile replacing main -DONLY_MAIN
link library replacing.so -shared -lstdc++ -Wl,--hash-style=sysv
link main replacing "$out/library-replacing.so" -lstdc++
preloaded "$out/main-replacing"
compile own_malloc own_malloc
link own_malloc program -lstdc++
preloaded "$out/own_malloc-program"

# A package of its own, as a user would have, so that nothing else turns the feature on.
cc "${flags[@]}" -fPIC -c -DNAME=replace_in_archive $tests/override/library.c -o "$out/library.o"
ar rcs "$out/libin_archive.a" "$out/library.o"
cc "${flags[@]}" -fPIC -shared -DNAME=replace_in_shared $tests/override/library.c -o "$out/libin_shared.so"
cp Cargo.lock "$out/"
cat >"$out/Cargo.toml" <<TOML
package = { name = "program", edition = "2024" }
bin = [{ name = "program", path = "$PWD/$tests/override/main.rs" }]
lib = { name = "tiny", path = "tiny.rs", crate-type = ["cdylib"] }
dependencies.coreheap = { path = "$PWD", features = ["override"] }
profile.release.lto = true
[workspace]
TOML
echo "use coreheap as _;" >"$out/tiny.rs"
program=(--manifest-path "$out/Cargo.toml" --target-dir "$out/rust")
# GNU ld is the fussier about the order of archives, and LTO drops what seems unused.
cargo rustc "${program[@]}" --bin program -- -L "$out" -C link-arg=-fuse-ld=bfd
cargo rustc "${program[@]}" --bin program --release -- -L "$out"
for profile in debug release; do run LD_LIBRARY_PATH="$out" "$out/rust/$profile/program"; done

cargo rustc "${program[@]}" --lib --features coreheap/tiny -- -C link-arg=-Wl,-z,initfirst
shared=$out/rust/debug/libtiny.so
preloaded "$out/contract"
preloaded "$out/errno"
preloaded "$out/fork" 200
