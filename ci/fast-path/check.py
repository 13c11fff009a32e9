"""Reads the x86-64 code of a program's allocator entry points, and counts the way through a hit.

A hit is the shortest way to `ret` through as many stores of a stack's top as the operation needs,
either in a sequence or under a lease. A miss leaves by a jump, so no part of an entry point may
call, lock or fence.
"""

import re
import subprocess
import sys
from collections import deque

# For each entry point: the commits of a hit, and the most instructions that it may take.
LIMITS = {"alloc": (1, 28), "dealloc": (1, 28), "alloc_zeroed": (1, 34), "realloc": (2, 68)}
PORTABLE_LIMITS = {"alloc": (1, 40), "dealloc": (1, 41), "alloc_zeroed": (1, 46)}
ENTERS_LEASE = re.compile(r"mov BYTE PTR \[.*\],0x1$")
COMMIT = re.compile(r"mov DWORD PTR \[\w+\+\w+\*4(\+0x0)?\],\w+$")
FORBIDDEN = re.compile(r"(call|lock|syscall|[lms]fence|xchg .*PTR)")


def entry_points(program):
    """Each one's instructions, by address and in order."""
    command = ["objdump", "-d", "-C", "-M", "intel", "--no-show-raw-insn", program]
    found = {}
    for function in subprocess.check_output(command, text=True).split("\n\n"):
        if name := re.match(r"\w+ <[^\n]*__rust_(\w+)>:", function):
            lines = re.findall(r"^ *(\w+):\t([^#<\n]*)", function, re.MULTILINE)
            found[name[1]] = {int(at, 16): " ".join(text.split()) for at, text in lines}
    return found


def hit(code, commits, leases):
    """The instructions of a hit that enters a lease so many times, or None if there is no such way."""
    following = dict(zip(code, list(code)[1:]))
    queue, seen = deque([(min(code), 0, 0, [])]), set()
    while queue:
        at, done, entered, way = queue.popleft()
        if at not in code or (at, done, entered) in seen or done > commits or entered > leases:
            continue
        seen.add((at, done, entered))
        text = code[at]
        done, way = done + bool(COMMIT.match(text)), way + [text]
        entered += bool(ENTERS_LEASE.match(text))
        if text == "ret" and (done, entered) == (commits, leases):
            return way
        if jump := re.match(r"j\w+ ([0-9a-f]+)$", text):
            queue.append((int(jump[1], 16), done, entered, way))
        if not text.startswith(("ret", "jmp")):
            queue.append((following.get(at), done, entered, way))
    return None


def main(program):
    found, faults = entry_points(program), []
    for name in LIMITS:
        faults += [f"{name} has `{text}`" for text in found[name].values() if FORBIDDEN.match(text)]
    for path, limits, leases in [("an rseq", LIMITS, 0), ("a portable", PORTABLE_LIMITS, 1)]:
        for name, (commits, limit) in limits.items():
            way = hit(found[name], commits, leases)
            if way is None:
                faults.append(f"{name} has no way to `ret` through {path} hit")
                continue
            print(f"{name}: {path} hit is {len(way)} instructions, of at most {limit}")
            if len(way) > limit:
                faults.append("\n    ".join([f"{name} has grown:", *way]))
    sys.exit("\n".join(faults) or None)


main(sys.argv[1])
