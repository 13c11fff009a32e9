#!/usr/bin/env bash
# The threaded white-box tests under ThreadSanitizer, on the portable path.
# It builds the standard library too, since an uninstrumented one gives false reports.
set -euo pipefail
cd "$(dirname "$0")/.."
source ci/toolchain.sh

host=$(rustc -vV | sed -n 's/^host: //p')
sysroot=$(rustc --print sysroot)
if [[ ! -d $sysroot/lib/rustlib/src ]] && ! timeout 300 rustup component add rust-src 2>/dev/null; then
  # A copy of this toolchain, with conda-forge's sources for the same version.
  version=$(rustc -vV | sed -n 's/^release: //p')
  copy=$coreheap_cache/tsan-$version
  if [[ ! -d $copy/lib/rustlib/src ]]; then
    mkdir -p "$copy"
    micromamba create -q -y -p "$copy/sources" -c conda-forge --no-deps "rust-src=$version" >&2
    cp -a "$sysroot"/{bin,lib} "$copy/"
    mv "$copy/sources/lib/rustlib/src" "$copy/lib/rustlib/"
  fi
  export PATH=$copy/bin:$PATH
fi

RUSTC_BOOTSTRAP=1 RUSTFLAGS=-Zsanitizer=thread WHITEBOX_PORTABLE_ONLY=1 TSAN_OPTIONS=halt_on_error=1 \
  cargo test -Zbuild-std --target "$host" --target-dir target/tsan --test whitebox -- threads::
