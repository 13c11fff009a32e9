#!/usr/bin/env bash
# The checks that are too slow for .ci/run. It goes on after a failure, and ends with a table.
#
#   ci/full.sh             every part
#   ci/full.sh soak musl   these parts
#   ci/full.sh --list      their names
set -uo pipefail
cd "$(dirname "$0")/.." || exit

# A part's name, and its command unless that is ci/NAME.sh.
parts=(
  features
  soak
  profile
  checkers
  service
  install
  preload
  compare
  scaling
  "peers ci/compare.sh peers"
  fuzz
  tsan
  "breakages loom-tests/breakages.sh"
  type-check
  posix
  musl
  i686
  old-systems
  aarch64
  wine
  cgroup
  "vm-x86_64 ci/vm.sh x86_64"
  "vm-aarch64 ci/vm.sh aarch64"
)

names=()
declare -A commands
for part in "${parts[@]}"; do
  read -r name command <<<"$part"
  names+=("$name")
  commands[$name]=${command:-ci/$name.sh}
done
[[ ${1:-} == --list ]] && printf '%s\n' "${names[@]}" && exit
for name; do
  [[ -n $name && -n ${commands[$name]:-} ]] || { echo "There is no part '$name'. There are: ${names[*]}" >&2 && exit 2; }
done
(($#)) || set -- "${names[@]}"

rows=() failures=0
for name; do
  echo "=== $name"
  read -ra command <<<"${commands[$name]}"
  started=$SECONDS result=passed
  bash "${command[@]}" || { result=FAILED && failures=$((failures + 1)); }
  rows+=("$name" "$result" $((SECONDS - started)))
done
echo
printf '%-12s %s %5d s\n' "${rows[@]}"
echo "$failures of $# failed"
((failures == 0))
