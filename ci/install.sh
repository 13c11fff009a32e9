#!/usr/bin/env bash
# The installed C library: programs outside the checkout link to it by each recipe of the manual, and
# C programs and a daemon are profiled with it.
set -euo pipefail
cd "$(dirname "$0")/.."
source ci/pprof.sh
use_packages cmake make g++ pkg-config python3
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp capi/tests/{installed.c,daemon.c,check.h,linking/*} tests/profile_c.c "$scratch"

RUSTUP_HOME=${RUSTUP_HOME:-$HOME/.rustup} CARGO_HOME=${CARGO_HOME:-$HOME/.cargo} HOME=$scratch \
  DESTDIR=$scratch/stage capi/install.sh --prefix=~/local
mv "$scratch/stage$scratch/local" "$scratch/"
cd "$scratch"
export PKG_CONFIG_PATH=$scratch/local/lib/pkgconfig
read -ra shared <<<"$(pkg-config --cflags --libs coreheap)"
read -ra static <<<"$(pkg-config --cflags --libs --static coreheap)"
run() { timeout 300 env LD_LIBRARY_PATH="$scratch/local/lib" "$@"; }
archive=local/lib/libcoreheap_malloc.a

declared=$(grep -o 'coreheap_[a-z_]*(' "$checkout/capi/include/coreheap.h" | tr -d '(' | sort)
[[ $(nm -D --defined-only --format=just-symbols local/lib/libcoreheap_malloc.so | grep coreheap_ | sort) == "$declared" ]]
cc -std=c99 -Wall -Wextra -pedantic -Werror -fsyntax-only local/include/coreheap.h
c++ -x c++ - "${shared[@]}" -o purge <<<$'#include <coreheap.h>\nint main() { coreheap_purge(); }'

c++ -c silent.cpp
link() { c++ -Wl,--as-needed,--fatal-warnings silent.o "${@:2}" -o "$1"; }
link by-hand-shared -Llocal/lib -Wl,--no-as-needed -lcoreheap_malloc
link by-hand-archive -u malloc $archive
link pkg-config-shared "${shared[@]}"
link pkg-config-static -static "${static[@]}"
cmake -S . -B . -DCMAKE_PREFIX_PATH="$scratch/local" >/dev/null
cmake --build . >/dev/null
for program in by-hand-{shared,archive} pkg-config-{shared,static} cmake-{shared,archive,static,module,flags}; do
  report=$(run COREHEAP_STATS=on "./$program" 2>&1)
  grep -qE 'peak.* (4[89]|5[0-9])\.[0-9] MiB' <<<"$report" || { echo "$program: $report" && exit 1; }
done

cc -x c -c - -o uses-part.o <<<'_Bool survives_a_panic(void); int main(void) { return !survives_a_panic(); }'
for lto in off fat; do
  rustc --edition 2024 -O -C lto=$lto --crate-type staticlib part.rs
  for archives in "$archive libpart.a" "libpart.a $archive"; do
    # shellcheck disable=SC2086
    cc uses-part.o -u malloc $archives -o two-archives
    [[ $(run COREHEAP_STATS=on ./two-archives 2>&1) == *'at exit'* ]]
  done
done

cc -O1 -g installed.c "${shared[@]}" -o shared
run ./shared shared.pb.gz | python3 -c '
import json, sys
settings, stats = map(json.loads, sys.stdin)
assert (settings["limit"], settings["decay"], settings["background"]) == (100 << 20, None, "off")
assert 0 < stats["allocated"] <= stats["committed"] and stats["size_classes"]'

cc -O1 -g -static installed.c "${static[@]}" -o static
for program in shared static; do
  run "./$program" "$program.pb.gz" >/dev/null
  expect_share leaking_site 100 -focus=leaking_site -relative_percentages "$program.pb.gz"
  [[ $(pprof -top -nodefraction=0 "$program.pb.gz") != *freed_site* ]]
  [[ $(pprof -top -nodefraction=0 -sample_index=alloc_space "$program.pb.gz") == *freed_site* ]]
done

cc -O1 -g -pthread profile_c.c -ldl -o threads
run LD_PRELOAD=libcoreheap_malloc.so.0 COREHEAP_PROFILE=threads.pb.gz ./threads
expect_share first_site 90 threads.pb.gz
expect_share second_site 10 threads.pb.gz

c++ -g silent.o "${shared[@]}" -o operators
run COREHEAP_PROFILE=operators.pb.gz ./operators
expect_share main 100 -sample_index=alloc_space -show='^main$' operators.pb.gz

# The daemon keeps the pipe open, so this waits for its end.
cc -O1 -g -rdynamic daemon.c "${shared[@]}" -o unstripped
strip unstripped -o daemon
id=$(run COREHEAP_PROFILE=daemon.%p.%n COREHEAP_PROFILE_SIGNAL=USR2 ./daemon)
expect_share daemon_site 100 "daemon.$id.1"
expect_share daemon_site 100 "daemon.$id.2"
expect_share "daemon.c:$(grep -n 'malloc(' daemon.c | cut -d: -f1)" 100 -lines unstripped "daemon.$id.1"

# Statistics on an interval need no profiler, and the thread that prints them lets the process end.
cc -x c - -pthread "${shared[@]}" -o orphan <<<$'#include <pthread.h>\n#include <stdlib.h>\n#include <unistd.h>
int main(void) { void *volatile block = malloc(1); sleep(1); pthread_exit(block); }'
[[ $(run COREHEAP_STATS=on COREHEAP_PROFILE_INTERVAL=100ms ./orphan 2>&1) == *'is running'*'at exit'* ]]
echo "the installed library works"
