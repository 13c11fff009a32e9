#!/usr/bin/env bash
# Builds the C library, and installs it with its header, its pkg-config file and its CMake package.
set -euo pipefail
usage="usage: [DESTDIR=STAGE] $0 [--prefix DIR] [--libdir DIR]
  --prefix DIR   where to install (default /usr/local)
  --libdir DIR   where the libraries go (default PREFIX/lib)"

# The shell leaves the tilde in --prefix=~/.local as it is.
absolute() { realpath -ms -- "${1/#\~\//$HOME/}"; }

prefix=/usr/local libdir=''
while (($#)); do
  case $1 in
    --prefix=* | --libdir=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" && continue ;;
    --prefix) prefix=$(absolute "${2:?--prefix needs a directory}") && shift ;;
    --libdir) libdir=$(absolute "${2:?--libdir needs a directory}") && shift ;;
    -h | --help) echo "$usage" && exit ;;
    *) printf 'unknown argument: %s\n%s\n' "$1" "$usage" >&2 && exit 2 ;;
  esac
  shift
done
libdir=${libdir:-$prefix/lib}
lib=${DESTDIR:-}$libdir include=${DESTDIR:-}$prefix/include
mkdir -p "$lib/pkgconfig" "$lib/cmake/coreheap" "$include"

capi=$(dirname "$(realpath "$0")")
version=$(sed -n 's/^version = "\(.*\)"/\1/p' "$capi/Cargo.toml")
name=libcoreheap_malloc
"$capi/build.sh"
built=${CARGO_TARGET_DIR:-$capi/../target}/release
soname=$(objdump -p "$built/$name.so" | awk '$1 == "SONAME" { print $2 }')

install -m 755 "$built/$name.so" "$lib/$name.so.$version"
ln -sf "$name.so.$version" "$lib/$soname"
ln -sf "$soname" "$lib/$name.so"
install -m 644 "$built/$name.a" "$lib/"
install -m 644 "$capi/include/coreheap.h" "$include/"

# fill TEMPLATE FOLDER [NAME VALUE]...
fill() {
  local text file=$2/$1
  text=$(<"$capi/package/$1.in")
  while (($# > 2)); do text=${text//"@$3@"/"$4"} && shift 2; done
  install -m 644 /dev/stdin "$file" <<<"${text//@VERSION@/$version}"
}
fill coreheap.pc "$lib/pkgconfig" PREFIX "${prefix// /\\ }" LIBDIR "${libdir// /\\ }"
fill coreheapConfigVersion.cmake "$lib/cmake/coreheap"
fill coreheapConfig.cmake "$lib/cmake/coreheap" SONAME "$soname" \
  INCLUDE "$(realpath -ms --relative-to="$libdir" "$prefix/include")"
echo "installed $lib/$name.so.$version"
