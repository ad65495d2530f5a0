"""Fails if a crate in Cargo.lock cannot be used under one of the allowed licences."""

import json
import re
import subprocess
import sys

# All are permissive: they ask for a notice, and put no terms on the program that uses the crate.
ALLOWED = {
    "Apache-2.0",
    "BSD-2-Clause",
    "BSD-3-Clause",
    "CDLA-Permissive-2.0",
    "ISC",
    "MIT",
    "Unicode-3.0",
    "Zlib",
    "bzip2-1.0.6",
}


def is_allowed(expression: str) -> bool:
    """Reads an SPDX expression, in which AND binds tighter than OR. Old crates write OR as a slash."""
    while group := re.search(r"\(([^()]*)\)", expression):
        expression = expression.replace(group[0], "MIT" if is_allowed(group[1]) else "refused")
    choices = re.split(r" OR |/", expression)
    return any(all(name.strip() in ALLOWED for name in choice.split(" AND ")) for choice in choices)


def main() -> None:
    command = ["cargo", "metadata", "--format-version=1", "--all-features", "--locked"]
    crates = json.loads(subprocess.check_output(command))["packages"]
    refused = [
        f"{crate['name']} {crate['version']}: {crate['license'] or 'no licence is named'}"
        for crate in crates
        if not is_allowed(crate["license"] or "")
    ]
    if refused:
        sys.exit("\n".join(["These licences are not allowed by .ci/licences.py:", *refused]))
    print(f"The licences of all {len(crates)} crates are allowed.")


if __name__ == "__main__":
    main()
