#!/usr/bin/env bash
# The feature `tiny`, the examples, the size that the tiny heap adds, and a build for bare metal.
set -euo pipefail
cd "$(dirname "$0")/.."

cargo test -p coreheap --features tiny --test tiny_backend
# The profile in which `cargo test` has built them.
example() { cargo run -q --profile test --example "$@"; }
test "$(example tiny -- to be or not to BE | sed -n 1,2p | xargs)" = "2 be 2 to"
example tiny_array

small=(-q -p coreheap-small --profile stripped)
cargo build "${small[@]}" --bin size_system --bin size_tiny_heap --bin size_core_heap --bin size_dlmalloc
cargo run "${small[@]}" --bin tiny -- size

source ci/toolchain.sh
if ! use_targets thumbv7em-none-eabihf; then
  # conda-forge has no library for bare metal, so build one from its source.
  version=$(rustc --version | cut -d' ' -f2)
  prefix=$coreheap_cache/bare-metal-$version
  if [[ ! -x $prefix/bin/rustc ]]; then
    micromamba create -q -y -p "$prefix" -c conda-forge --no-deps "rust-src=$version"
    cp -a "$(rustc --print sysroot)"/{lib,bin} "$prefix/"
  fi
  export PATH=$prefix/bin:$PATH RUSTC_BOOTSTRAP=1 CARGO_UNSTABLE_BUILD_STD=core
fi
cargo clippy -q -p coreheap --target thumbv7em-none-eabihf -- -D warnings
