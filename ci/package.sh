#!/usr/bin/env bash
# A new project outside the checkout runs on coreheap, from `cargo package` and from a git URL.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cargo package -q --allow-dirty --target-dir "$scratch/target"
tar -xzf "$scratch"/target/package/coreheap-*.crate -C "$scratch"

cargo new -q --vcs none "$scratch/newcomer"
cd "$scratch/newcomer"
cat >src/main.rs <<'RUST'
#[global_allocator]
static ALLOC: coreheap::CoreHeap = coreheap::CoreHeap;

fn main() {
    let words = std::thread::spawn(|| vec![String::from("hello"); 1000]).join().unwrap();
    assert!(words.iter().all(|word| coreheap::heap_of(word.as_ptr()).is_some()));
    println!("{} arenas", coreheap::heap_count());
}
RUST

runs_with() {
  cargo add -q coreheap "$@"
  test "$(HEAP_COUNT=3 cargo run -q)" = "3 arenas"
  cargo remove -q coreheap
}
runs_with --path "$scratch"/coreheap-*/
runs_with --git "file://$checkout" --rev "$(git -C "$checkout" rev-parse HEAD)"
echo "a new project runs on the package and on the git repository"
