#!/usr/bin/env bash
# The benchmarks build, and pass their own checks. Nothing is timed.
#
#   ci/compare.sh          on coreheap and glibc
#   ci/compare.sh peers    on the other allocators, which take minutes to compile
set -euo pipefail
cd "$(dirname "$0")/.."

source ci/toolchain.sh
use_packages g++ gawk git jq lua5.4 perl python3 redis-server ruby sqlite3 wrk

if [[ ${1:-} == peers ]]; then
  use_packages make
  cd benches/compare
  cargo run -- --rounds 1 --scale 0.01 --out target/smoke --workloads synthetic,preloaded,loops
  cargo run -- --generated 5 --out target/smoke
  cargo run --release --no-default-features --features heaps --bin heaps
  exit
fi

cargo run --profile test --example malloc_realloc -- --threads 1,3 --iterations 10000
cargo test --bench criterion

cd benches/compare
packages=(-p compare -p workloads)
cargo fmt "${packages[@]}" --check
cargo clippy "${packages[@]}" --all-targets --features applications,held-out,coreheap-scoped,dlmalloc,glibc,scaling \
  -- -D warnings
cargo test -p compare -p workloads
# Unoptimised, the libraries build several times faster.
export CARGO_PROFILE_RELEASE_OPT_LEVEL=0
cargo run -- --allocators coreheap,coreheap-control,glibc --rounds 1 --scale 0.01 --out target/smoke \
  --workloads synthetic,applications,preloaded,loops,memory
cargo run -- --allocators glibc --rounds 1 --scale 0.01 --out target/smoke --append --workloads held-out
cargo run -- --allocators coreheap --baseline ../.. --rounds 1 --scale 0.01 --out target/smoke --append \
  --workloads batches --profiles release,timed
grep -q 'Longest call' target/smoke/report.md
# The generated workloads' runner needs the C peers, so here a contestant runs some by itself.
for workload in generated longest-call; do
  "${CARGO_TARGET_DIR:-target}"/contestants/release/coreheap "$workload" --seed 3
done
