"""Checks that imports point down the layers of docs/architecture.md, and do not go round in circles.

The first column of the table under "Layers" names files and folders of src/, top layer first. The text of that
section names whatever stands apart from the layers, which no layer but the top one may import.

Circles are sought among single files. A `mod.rs` speaks for its whole folder, so it is part of no circle, and what
it re-exports counts as imported from the file that defines it.
"""

import graphlib
import re
import sys
from collections import defaultdict
from functools import cache
from pathlib import Path

CRATES = ["src", "benches/compare/src", "benches/compare/scaling", "benches/compare/workloads/src", "benches/small/src"]
INDEXES = ["mod.rs", "lib.rs", "main.rs"]
NOT_CODE = re.compile(r"""//[^\n]*|/\*.*?\*/|\br(#*)".*?"\1|'(?:\\.|[^\\'])'|"(?:\\.|[^\\"])*\"""", re.S)
# Unit tests come last in a file, and may use any layer.
UNIT_TESTS = re.compile(r"^#\[cfg\((all\()?test\b.*\n(#.*\n)*mod \w+ \{", re.M)


def expand(tree):
    """The paths of a `use` tree, each with the name that it binds."""
    while group := re.search(r"([\w:]*)\{([^{}]*)\}", tree):
        items = ",".join(group[1] + item.strip() for item in group[2].split(",") if item.strip())
        tree = tree[: group.start()] + items + tree[group.end() :]
    for item in tree.split(","):
        path, _, alias = item.strip().partition(" as ")
        path = path.removesuffix("::self").split("::")
        yield alias or path[-1], path


@cache
def paths_in(file):
    """What a file imports, as (bound name, path). A path that is spelled out in the code binds none."""
    code = NOT_CODE.sub("", UNIT_TESTS.split(file.read_text())[0])
    used = [entry for tree in re.findall(r"\buse\s+([^;]+);", code) for entry in expand(tree)]
    # The default of a type parameter uses nothing of its type, and `$crate` belongs to the macro's user.
    code = re.sub(r"\buse\s+[^;]+;|\b[A-Z]: \w+ = [\w:]+", "", code)
    spelled = re.findall(r"(?<![$\w:])(?:crate|super)(?:::\w+)+", code)
    return used + [(None, path.split("::")) for path in spelled]


def file_of(module):
    candidates = [module / index for index in INDEXES] + [module.with_suffix(".rs")]
    return next((file for file in candidates if file.is_file()), None)


def module_of(file):
    return file.parent if file.name in INDEXES else file.with_suffix("")


def resolve(root, module, path):
    """The files that define what `path` means in `module`. With `cfg` there may be several."""
    for index, name in enumerate(path):
        if name in ("crate", "super", "self"):
            module = {"crate": root, "super": module.parent, "self": module}[name]
        elif name and file_of(module / name):
            module /= name
        else:
            file = file_of(module)
            sources = [source for bound, source in paths_in(file) if bound == name] if file else []
            # A source that begins with the name itself is another crate.
            found = [resolve(root, module, source + path[index + 1 :]) for source in sources if source[0] != name]
            # What the crate's root does not have belongs to a crate that includes this source, as loom's does.
            is_foreign = module == root and not re.search(rf"\b{re.escape(name)}\b", NOT_CODE.sub("", file.read_text()))
            return set().union(*found) if found or is_foreign else {file} - {None}
    return {file_of(module)} - {None}


def imports(root):
    for file in sorted(root.rglob("*.rs")):
        if "tests" not in file.with_suffix("").parts:
            targets = set().union(*(resolve(root, module_of(file), path) for _, path in paths_in(file)))
            yield from ((file, target) for target in sorted(targets - {file}))


def read_layers(faults):
    """The number of each entry's layer."""
    section = Path("docs/architecture.md").read_text().split("\n## Layers\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (`[^|]*)\|", section, re.M)
    layers = {Path("src", name): number for number, row in enumerate(rows) for name in re.findall("`(.*?)`", row)}
    faults += [f"{entry} is in the table of layers, but does not exist" for entry in layers if not entry.exists()]
    for entry in sorted(Path("src").iterdir()):
        if not re.search(rf"`{re.escape(entry.name)}[/`]", section):
            faults.append(f"{entry} is not named under Layers in docs/architecture.md")
    return layers


def points_up(layers, file, target):
    ours, theirs = (next((layers[at] for at in [one, *one.parents] if at in layers), 0) for one in (file, target))
    return theirs < ours


def circles(edges):
    """Each circle is cut once it is found, so that the next one shows."""
    graph = defaultdict(list)
    for file, target in edges:
        if file.name not in INDEXES:
            graph[file].append(target)
    while True:
        try:
            return graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
            yield "a circle: " + " -> ".join(map(str, circle))
            graph[circle[0]].remove(circle[1])


faults = []
layers = read_layers(faults)
edges = [edge for crate in CRATES for edge in imports(Path(crate))]
faults += [f"{file} imports {target}, which is above it" for file, target in edges if points_up(layers, file, target)]
faults += circles(edge for edge in edges if not points_up(layers, *edge))
if faults:
    sys.exit("\n".join(faults))
print(f"{len(edges)} imports between files keep to {len(set(layers.values()))} layers")
