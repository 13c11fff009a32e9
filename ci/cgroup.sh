#!/usr/bin/env bash
# On an emulated machine: the limit follows real cgroups, a cache survives one that kills it with
# COREHEAP_LIMIT=off, and one that evicts under pressure survives a cgroup that shrinks.
set -euo pipefail
cd "$(dirname "$0")/.."
source ci/toolchain.sh
source ci/vm/guest.sh
use_packages qemu-system-x86 cpio
# Debian builds its later kernels without version 1 of the memory controller.
guest=$coreheap_cache/guest-x86_64-6.1
fetch_guest "$guest" amd64 cloud-amd64 6.1.

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -a "$guest/root" "$work/"
cp ci/vm/cgroup-init "$work/root/init"
# busybox's has no --cgroup.
cp "$(command -v unshare)" "$work/root/"
cargo build -q --release --example memory_limit
cp "${CARGO_TARGET_DIR:-target}/release/examples/memory_limit" "$work/root/"
(cd "$work/root" && find . | cpio --quiet -o -H newc) >"$work/initrd"

# On a busy host the guest's check of its timer fails, and it panics.
timeout 1800 qemu-system-x86_64 -cpu Nehalem -accel tcg,thread=multi -m 1G -smp 2 -nic none -display none \
  -monitor none -serial stdio -no-reboot -kernel "$guest/kernel" -initrd "$work/initrd" \
  -append "console=ttyS0 loglevel=1 panic=-1 no_timer_check" </dev/null | tee "$work/console"
# qemu's exit code says nothing of the guest's.
grep -q '^every check passed' "$work/console"
