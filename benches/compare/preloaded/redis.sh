#!/usr/bin/env bash
# Debian's redis calls `malloc` in a shared jemalloc, which a preloaded library replaces. A default
# build has jemalloc inside it under other names, and would measure that whatever is preloaded.
set -euo pipefail

imports=$(nm -D --undefined-only /usr/bin/redis-server)
grep -qw malloc_usable_size <<<"$imports" || { echo "this redis has an allocator of its own" >&2 && exit 1; }
