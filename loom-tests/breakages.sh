#!/usr/bin/env bash
# Shows that the models can fail: breaks a copy of the source in one way at a time, and expects each
# model named to notice. An argument picks the breakages whose description contains it.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
only=${1:-}

work=$root/target/breakages/checkout
rm -rf "$work"
mkdir -p "$work"
git -C "$root" ls-files | tar -cC "$root" -T - | tar -xmC "$work"
cd "$work/loom-tests"
# Here it is the builds that take the time.
export CARGO_PROFILE_LOOM_OPT_LEVEL=0 CARGO_TARGET_DIR=$work/../target RUSTFLAGS=-Awarnings RUST_BACKTRACE=0

status=0
# breakage DESCRIPTION MODELS FILE TEXT REPLACEMENT
breakage() {
  local description=$1 models=$2 file=$3 text=$4 replacement=$5 source model output
  [[ $description == *"$only"* ]] || return 0
  echo "$description"
  source=$(<"$work/src/$file")
  if [[ $source != *"$text"* ]]; then
    echo "  STALE: src/$file no longer has: $text"
    status=1
    return
  fi
  printf '%s\n' "${source/"$text"/"$replacement"}" >"$work/src/$file"
  cargo build --quiet --locked --profile loom
  for model in $models; do
    if output=$("$CARGO_TARGET_DIR/loom/models" "$model" 2>&1) || [[ $output != *panicked* && $output != *coreheap:* ]]; then
      echo "  MISSED by $model: $output"
      status=1
    else
      echo "  $model: $(grep -m1 -vE "^$model *\$|panicked at|^\$" <<<"$output" | cut -c1-90)"
    fi
  done
  printf '%s\n' "$source" >"$work/src/$file"
}

breakage "The lock is released with relaxed ordering" "lock try_lock" sync/lock.rs \
  'swap(OPEN, Ordering::Release)' 'swap(OPEN, Ordering::Relaxed)'
breakage "A waiter takes the lock with relaxed ordering" "lock" sync/lock.rs \
  'swap(AWAITED, Ordering::Acquire)' 'swap(AWAITED, Ordering::Relaxed)'
breakage "A thread that wakes forgets the other sleepers" "lock" sync/lock.rs \
  'futex::wait(&self.state, AWAITED);' 'futex::wait(&self.state, AWAITED); if self.try_acquire() { break }'
breakage "A try overwrites the mark of a sleeper" "try_lock" sync/lock.rs \
  'self.raw.try_acquire().then(' '(self.raw.state.swap(HELD, Ordering::Acquire) == OPEN).then('
breakage "Once is published with relaxed ordering" "once first_allocations" sync/once.rs \
  'store(SET, Ordering::Release)' 'store(SET, Ordering::Relaxed)'
breakage "A registry makes entries without its lock" "registry" sync/registry.rs \
  'let making = self.making.lock();' 'let making = ();'
breakage "A registry publishes with relaxed ordering" "registry" sync/registry.rs \
  'cast_mut(), Ordering::Release)' 'cast_mut(), Ordering::Relaxed)'
breakage "A region is published with relaxed ordering" "first_allocations" pages/map.rs \
  'Ordering::AcqRel' 'Ordering::Acquire'
breakage "A hit does not look at its key again" "take_fenced take_unfenced" cache/lease.rs \
  'has_key().then(' 'true.then('
breakage "A fenced hit has no fence" "take_fenced" cache/lease.rs \
  'Terms::Fenced => atomic::fence(Ordering::SeqCst)' 'Terms::Fenced => ()'
breakage "A recall has no fence" "take_fenced" cache/lease.rs \
  '        atomic::fence(Ordering::SeqCst);' ''
breakage "A hit ends with relaxed ordering" "take_fenced drain_unfenced" cache/lease.rs \
  'store(false, Ordering::Release)' 'store(false, Ordering::Relaxed)'
breakage "A thread that has lost its lease clears the flag" "take_fenced" cache/lease.rs \
  'has_key().then(' '(has_key() || { self.is_in_use.store(false, Ordering::Release); false }).then('
breakage "An unfenced lease ends without a heavy fence" "take_unfenced" cache/slab.rs \
  '!fence::heavy()' 'false'
breakage "A refused heavy fence is ignored" "take_refused drain_refused" cache/slab.rs \
  '!fence::heavy()' '!fence::heavy() && false'
breakage "A drain does without its heavy fence" "drain_unfenced" cache/mod.rs \
  'needs_fence && fence::heavy()' 'needs_fence'
breakage "A drain trusts a fence from before the tenant came back" "drain_unfenced" cache/slab.rs \
  'self.state.recalled_by != self.me.key()' 'false'
breakage "A stack is reopened with relaxed ordering" "rseq_slow_paths" cache/stacks.rs \
  'as u32, Ordering::Release)' 'as u32, Ordering::Relaxed)'
breakage "A slow path does not close its stack" "rseq_slow_paths" cache/slab.rs \
  'rseq::close(self.state.cpu, top)?' 'top.load(Ordering::Acquire)'
breakage "A slab leaves a CPU that has not been stopped" "drain_rseq slab_moves" cache/slab.rs \
  '!rseq::stop(self.state.cpu)' 'false'
breakage "A drain ignores a refused membarrier" "drain_without_fence" cache/slab.rs \
  '!rseq::stop(self.state.cpu)' '!rseq::stop(self.state.cpu) && false'
breakage "A slab is taken while its slots go back" "slots_go_back" cache/slab.rs \
  'state.holder = Holder::Discarder;' ''
breakage "A bin is changed after its lock has been let go" "flush_and_refill purge_spans" arena/slots.rs \
  'let result = work(&mut self.arenas.stripe(owner).bin(class).lock(), &mut emptied);' \
  'let raw = core::ptr::from_mut(&mut *self.arenas.stripe(owner).bin(class).lock()); let result = work(unsafe { &mut *raw }, &mut emptied);'
breakage "A pool is changed after its lock has been let go" "purge_runs decay" segments/mod.rs \
  'let mut pool = self.pools[node.0 % MOST_NODES].lock();' \
  'let raw = core::ptr::from_mut(&mut *self.pools[node.0 % MOST_NODES].lock()); let mut pool = unsafe { &mut *raw }; crate::sync::race::write(raw, 1);'
exit $status
