#!/usr/bin/env bash
# The features `profile`, `counting` and `serde`: their tests, and what the real `go tool pprof` makes
# of the profiles of a Rust program, stripped or not.
set -euo pipefail
cd "$(dirname "$0")/.."
source ci/pprof.sh
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

tests=(cargo test -p coreheap --features "counting,heaps,profile,serde")
"${tests[@]}" --lib -- profile::
"${tests[@]}" --test counting --test heaps --test profile --test profile_live --test stats

program=$("${tests[@]}" --test profile --no-run 2>&1 | grep -o '[^(]*/deps/profile-[0-9a-f]*')
COREHEAP_PROFILE=$scratch/rust.pb.gz "$program" --ignored hold_900_and_100_mib
expect_share first_site 90 "$scratch/rust.pb.gz"
expect_share second_site 10 "$scratch/rust.pb.gz"
expect_share second_site 55 -sample_index=alloc_space "$scratch/rust.pb.gz"

strip -o "$scratch/stripped" "$program"
COREHEAP_PROFILE=$scratch/stripped.pb.gz "$scratch/stripped" --ignored hold_900_and_100_mib
pprof -raw "$scratch/stripped.pb.gz" >"$scratch/raw"
grep -q "stripped $(readelf -n "$program" | awk '/Build ID/ { print $3 }')" "$scratch/raw"
line=$(grep -n 'first_site(64 << 10).leak' tests/profile.rs | cut -d: -f1)
expect_share "tests/profile.rs:$line" 90 -lines -show=tests/profile.rs -hide=_site "$program" "$scratch/stripped.pb.gz"
