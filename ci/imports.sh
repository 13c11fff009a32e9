#!/usr/bin/env bash
# Imports point down the layers of docs/architecture.md, and do not go round in circles.
set -euo pipefail
cd "$(dirname "$0")/.."
source ci/toolchain.sh
command -v python3 >/dev/null || use_packages python3

python3 ci/imports.py
