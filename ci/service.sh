#!/usr/bin/env bash
# Starts examples/service on loopback. Finds its leak with `go tool pprof`, takes a tenant over its
# budget, and takes the process to its limit.
set -euo pipefail
cd "$(dirname "$0")/.."
source ci/pprof.sh
use_packages curl
target=${CARGO_TARGET_DIR:-$PWD/target}
scratch=$(mktemp -d) service=''
trap '[[ -z $service ]] || kill "$service"; rm -rf "$scratch"' EXIT
export PPROF_TMPDIR=$scratch no_proxy=127.0.0.1

cargo build -q --locked --package coreheap-service

mkfifo "$scratch/stdout"
COREHEAP_DECAY=soon COREHEAP_PROFILE=$scratch/missing/heap COREHEAP_PROFILE_INTERVAL=100ms \
  COREHEAP_PROFILE_SAMPLE=64K \
  "$target/debug/coreheap-service" 127.0.0.1:0 >"$scratch/stdout" 2>"$scratch/stderr" &
service=$!
read -r -t 60 _ _ url <"$scratch/stdout"

head -c 1000000 /dev/zero >"$scratch/value"
request() { curl --silent --show-error --max-time 120 "$@"; }
put() { request -T "$scratch/value" -H Expect: --fail "$url/$1/cache/$2"; }
metric() { request --fail "$url/metrics" | awk -v name="$1" '$1 == name { print $2 }'; }
tenant() { request --fail "$url/metrics" | awk "/kind=\"$2\",tenant=\"$1\"/"' { print int($2 / 1e6) }'; }

# The cache is four times the size of the leak, and goes on changing.
put red 'kept[1-100]'
put blue 'kept[1-60]'
request --fail -o "$scratch/before" "$url/debug/pprof/heap"
put red 'kept[1-100]'
put green 'gone[1-40]'
request --fail -X DELETE "$url/green/cache/gone[1-40]"
pprof -top -base "$scratch/before" "$url/debug/pprof/heap" >"$scratch/top"
head -n 10 "$scratch/top"
# Of what changed by function. pprof's own total also counts stacks of one function that cancel out.
awk '$6 ~ /remember_for_undo$/ && int($1) == 38 { leak = $2 + 0 }
  $2 ~ /[0-9]%$/ { all += $2 + 0 < 0 ? -$2 : $2 }
  END { exit !(leak > 0.95 * all) }' "$scratch/top"

# Green's is the second heap, and has the leak.
pprof -tags -base "$scratch/before" "$url/debug/pprof/heap" | grep -A1 '^ *heap:' | grep -E '^ *3[789]\.[0-9]+MB.*: 2$'
[[ "$(tenant red allocated) $(tenant green allocated) $(tenant blue allocated)" == '100 40 60' ]]

# A report that would take 1 GB is cancelled near the budget of 168 MB, and leaves nothing behind.
[[ $(request --fail "$url/red/report/10000") == '10000000 bytes' ]]
[[ $(request "$url/red/report/1000000") == 'over budget' ]]
(($(tenant red peak) >= 167 && $(tenant red peak) <= 172 && $(tenant red allocated) == 100))

# Together the tenants ask for far more than the hard limit. The cache evicts, but not everything.
for name in red green blue; do put $name 'more[1-150]'; done
(($(metric 'coreheap_bytes{kind="limit"}') == 280 << 20 && $(metric coreheap_refused_total) == 0))
(($(metric 'coreheap_bytes{kind="allocated"}') > 200 << 20))
for name in red green blue; do (($(tenant $name allocated) > 50 && $(tenant $name allocated) < 128)); done

# The bad value and the bad path have one line each, and the service has run on.
cat "$scratch/stderr"
[[ $(cut -d' ' -f2 "$scratch/stderr" | xargs) == 'COREHEAP_DECAY=soon COREHEAP_PROFILE:' ]]
