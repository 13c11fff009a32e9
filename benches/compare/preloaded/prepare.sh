#!/usr/bin/env bash
# Fills the folder that the preloaded programs run in: their scripts and inputs, the loops, and the
# library that measures them. It does nothing if no file here has changed since the last time.
#
#   prepare.sh FOLDER
set -euo pipefail
here=$(realpath "$(dirname "$0")")
sources=$(cd "$here" && cat prepare.sh inputs.py loops.cpp usage.c scripts/* | cksum)
mkdir -p "$1"
cd "$1"
[[ -f sources && $(<sources) == "$sources" ]] && exit

rm -rf sources history.git
cp "$here"/scripts/* .
cc -O2 -Wall -fPIC -shared "$here/usage.c" -o usage.so
c++ -O2 -Wall -std=c++17 -fno-builtin -pthread "$here/loops.cpp" -o loops

# The compiler proper runs by itself, since its driver would start other processes.
ln -sf "$(g++ -print-prog-name=cc1plus)" cc1plus
g++ -E unit.cpp -o unit.ii

python3 "$here/inputs.py" orders >orders.json
python3 "$here/inputs.py" log >access.log
python3 "$here/inputs.py" redis >redis.requests
git init -q --bare -b main history.git
python3 "$here/inputs.py" history | git -C history.git fast-import --quiet
git -C history.git repack -adfq --threads=1
for part in pack idx; do cp -f history.git/objects/pack/*."$part" "history.$part"; done
echo "$sources" >sources
