#!/usr/bin/env bash
# Installs duckdb, which Debian lacks, from conda-forge. It runs in the programs' folder.
set -euo pipefail

[[ -x duckdb/bin/duckdb ]] || micromamba create -q -y -p "$PWD/duckdb" -c conda-forge duckdb-cli=1.4.3
cc -O2 -Wall -fPIC -fno-plt -shared "$(dirname "$0")/duckdb.c" -o duckdb.so
