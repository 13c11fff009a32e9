#!/usr/bin/env bash
# The tests on an emulated machine with 16 CPUs, 2 NUMA nodes and a real kernel.
#
#   ci/vm.sh x86_64|aarch64 [FILTER]...
#
# The aarch64 kernel has 16 KiB pages. Filters choose among the cases of tests/heap and tests/whitebox.
set -euo pipefail
cd "$(dirname "$0")/.."
source ci/toolchain.sh
source ci/vm/guest.sh
arch=${1:?x86_64 or aarch64}
target=$arch-unknown-linux-gnu

case $arch in
  x86_64)
    use_packages qemu-system-x86 cpio
    debian_arch=amd64 flavour=cloud-amd64 console=ttyS0 machine=(-cpu Nehalem)
    ;;
  aarch64)
    use_packages qemu-system-arm cpio gcc-aarch64-linux-gnu libc6-dev-arm64-cross
    use_targets "$target"
    export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
    debian_arch=arm64 flavour=arm64-16k console=ttyAMA0
    machine=(-M "virt,gic-version=3" -cpu "max,pauth=off,sve=off")
    ;;
  *) echo "$arch is neither x86_64 nor aarch64" >&2 && exit 2 ;;
esac

guest=$coreheap_cache/guest-$arch
fetch_guest "$guest" $debian_arch $flavour

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -a "$guest/root" "$work/"
cp ci/vm/init "$work/root/"
cargo test --target "$target" --test heap --test whitebox --no-run 2>&1 | tee "$work/built" >&2
for test in heap whitebox; do
  cp "$(grep -o "[^(]*/deps/$test-[0-9a-f]*" "$work/built")" "$work/root/$test"
done
echo "${@:2}" >"$work/root/filters"
(cd "$work/root" && find . | cpio --quiet -o -H newc) >"$work/initrd"

for node in 0 1; do
  machine+=(-object "memory-backend-ram,id=m$node,size=3G"
    -numa "node,nodeid=$node,cpus=$((8 * node))-$((8 * node + 7)),memdev=m$node")
done
timeout 7200 "qemu-system-$arch" "${machine[@]}" -accel tcg,thread=multi -m 6G -smp 16,sockets=2,cores=4,threads=2 \
  -nic none -display none -monitor none -serial stdio -no-reboot -kernel "$guest/kernel" -initrd "$work/initrd" \
  -append "console=$console quiet panic=-1 no_timer_check" </dev/null | tee "$work/console"
# qemu's exit code says nothing of the guest's.
grep -q '^every test passed' "$work/console"
