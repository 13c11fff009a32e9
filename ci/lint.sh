#!/usr/bin/env bash
# rustfmt, clippy and rustdoc, with warnings denied. ci/features.sh has more sets of features, and
# `benches/compare` and `fuzz` are linted by the scripts that run them.
set -euo pipefail
cd "$(dirname "$0")/.."
source ci/toolchain.sh

cargo fmt --all --check

# One package at a time, so that no package's features reach another.
members=$(cargo tree --workspace --depth 0 --prefix none | awk 'NF { print $1 }')
for package in $members; do
  cargo clippy -q --package "$package" --all-targets -- -D warnings
done
all=$(features_of_coreheap | grep -vx tiny | paste -sd,)
for features in tiny "$all" "$all,tiny"; do
  cargo clippy -q --package coreheap --all-targets --features "$features" -- -D warnings
done

export RUSTDOCFLAGS="-D warnings"
cargo doc -q --package coreheap --no-deps --features "$all"
cargo doc -q --package coreheap --no-deps --document-private-items

# A script that others source has no `#!`. Every other one is a check, which something must run.
for script in ci/*.sh; do
  grep -q '^#!' "$script" || continue
  name=$(basename "$script" .sh)
  [[ $name == full || $name == build-std ]] || grep -Eq "^  $name$|^  \".* $script" .ci/run ci/full.sh ||
    { echo "neither .ci/run nor ci/full.sh runs $script" >&2 && exit 1; }
done
