"""Checks that each relative link in the Markdown files leads to a file, and to a heading if it names one."""

import re
import subprocess
import sys
from pathlib import Path


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    """As GitHub makes them."""
    headings = [re.sub(r"\]\(.*?\)", "", text) for text in re.findall(r"^#+ (.*)", prose(page), re.M)]
    return {re.sub(r"[^\w -]", "", heading.strip().lower()).replace(" ", "-") for heading in headings}


def is_sound(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or target.suffix == ".md" and anchor in anchors(target))


def files(*patterns):
    names = subprocess.check_output(["git", "ls-files", "-co", "--exclude-standard", *patterns], text=True)
    return [Path(name) for name in names.splitlines() if Path(name).exists()]


links = [
    (page, link)
    for page in files("*.md")
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)", re.sub(r"`[^`]*`", "", prose(page)))
]
broken = [f"{page}: {link}" for page, link in links if not is_sound(page, link)]
# The code names pages by their path from the top.
for file in files("*.rs", "*.h", "*.c", "*.sh", "*.toml"):
    named = re.findall(r"\bdocs/[\w-]+\.md(?:#[\w-]+)?", file.read_text())
    broken += [f"{file}: {link}" for link in named if not is_sound(Path("README.md"), link)]
if broken:
    sys.exit("These links lead nowhere:\n" + "\n".join(broken))
print(f"{len(links)} links lead somewhere")
