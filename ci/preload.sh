#!/usr/bin/env bash
# Real programs print the same with the C library preloaded as without.
#
#   ci/preload.sh                  the quick ones
#   ci/preload.sh java postgres    these, of the names below
set -euo pipefail
cd "$(dirname "$0")/.."
source ci/toolchain.sh

# For each: the file whose calls must come to the library, and its packages.
declare -A needs=(
  [bash]="bash"
  [faketime]="perl faketime perl"
  [file]="magic file"
  [gdb]="gdb gdb"
  [git]="git git"
  [gxx]="cc1plus g++"
  [java]="jvm default-jdk-headless"
  [man]="man man-db"
  [nginx]="nginx nginx-light curl"
  [node]="node $(command -v node >/dev/null || echo nodejs)"
  [perl]="perl perl"
  [postgres]="postgres postgresql"
  [python]="python3"
  [redis]="redis-server redis-server redis-tools"
  [ruby]="ruby ruby"
  [service]="xz systemd python3-seccomp gawk xz-utils perl"
  [sort]="sort"
  [sqlite]="sqlite3 sqlite3"
  [tini]="libc tini"
)
(($#)) || set -- bash faketime file gdb git gxx man nginx node perl python redis ruby service sort sqlite tini

packages=(python3)
for program; do
  read -ra words <<<"${needs[$program]:?no such program}"
  packages+=("${words[@]:1}")
done
use_packages "${packages[@]}"

capi/build.sh
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# Some of the programs give up root.
umask 0
chmod 755 "$work"
library=$work/libcoreheap_malloc.so
cp "${CARGO_TARGET_DIR:-target}/release/libcoreheap_malloc.so" "$library"
mkdir "$work/bindings"
programs=$PWD/capi/tests/programs/programs.sh

# run PROGRAM NAME [VARIABLE=VALUE]...
run() {
  mkdir "$work/$1-$2"
  timeout 300 env -C "$work/$1-$2" LC_ALL=C PATH="/usr/bin:/usr/sbin:$PATH" "${@:3}" bash "$programs" "$1" >"$work/$1-$2.out"
}

for program; do
  run "$program" without
  run "$program" with LD_PRELOAD="$library" LD_DEBUG=bindings LD_DEBUG_OUTPUT="$work/bindings/$program"
  [[ -s $work/$program-with.out ]]
  cmp "$work/$program-"{with,without}.out
  # The loader's log shows that the program's own calls came to the library.
  grep -qE "binding file [^ ]*${needs[$program]%% *}[^ ]* .* to $library .*\`free'" "$work/bindings/$program".*
  echo "$program: the same $(wc -c <"$work/$program-with.out") bytes"
done
