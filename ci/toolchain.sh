# shellcheck shell=bash
# Sourced by the checks, to install what they need:
#
#   source ci/toolchain.sh
#   use_targets wasm32-unknown-unknown aarch64-unknown-linux-gnu

coreheap_cache=${XDG_CACHE_HOME:-$HOME/.cache}/coreheap

# The crate's features, one on each line.
features_of_coreheap() {
  sed -n '/^\[features\]/,/^\[dep/s/^\([a-z0-9-]*\) = .*/\1/p' Cargo.toml
}

has_targets() {
  local target
  for target; do
    [[ -d $(rustc --print sysroot)/lib/rustlib/$target/lib ]] || return 1
  done
}

# Installs those of these Debian packages that are missing.
use_packages() {
  local package missing=() apt=(apt-get -qq -o DPkg::Lock::Timeout=600)
  for package; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || apt=(sudo "${apt[@]}")
  "${apt[@]}" update >&2
  DEBIAN_FRONTEND=noninteractive "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null
}

# Makes the `cargo` on PATH one that has the standard library of each target: rustup's if it can
# add them, and otherwise conda-forge's, which goes into the cache.
use_targets() {
  has_targets "$@" && return
  local version=1.94.0
  local prefix=$coreheap_cache/rust-$version
  if timeout 300 rustup target add "$@" 2>/dev/null && has_targets "$@"; then
    return
  fi

  local target missing=() unbuilt=()
  for target; do
    [[ -d $prefix/lib/rustlib/$target/lib ]] && continue
    case $target in
      x86_64-unknown-linux-musl | i686-unknown-linux-gnu | x86_64-pc-windows-gnu) unbuilt+=("$target") ;;
      *) missing+=("rust-std-$target=$version") ;;
    esac
  done
  if ((${#unbuilt[@]})) && [[ ! -d $prefix/lib/rustlib/src ]]; then
    missing+=("rust-src=$version")
  fi
  if ((${#missing[@]})); then
    local verb=create
    [[ -d $prefix ]] && verb=install
    mkdir -p "$coreheap_cache"
    micromamba "$verb" -q -y -p "$prefix" -c conda-forge "rust=$version" "${missing[@]}" >&2 || {
      echo "Neither rustup nor conda-forge can supply the standard library for: $*" >&2
      return 1
    }
  fi
  # Only the Rust tools: the environment also holds a C compiler, which must not hide the system's.
  mkdir -p "$prefix/rust-bin"
  ln -sf "$prefix"/bin/{cargo,cargo-clippy,clippy-driver,rustc,rustdoc} "$prefix/rust-bin/"
  export PATH=$prefix/rust-bin:$PATH
  for target in "${unbuilt[@]}"; do
    bash "$(dirname "${BASH_SOURCE[0]}")/build-std.sh" "$target" >&2
  done
  has_targets "$@"
}
