#!/usr/bin/env bash
# Every relative link and anchor in the manual leads somewhere.
set -euo pipefail
cd "$(dirname "$0")/.."
source ci/toolchain.sh
command -v python3 >/dev/null || use_packages python3

python3 ci/links.py
