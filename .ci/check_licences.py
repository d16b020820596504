"""Checks that every dependency's licence allows its use in an Apache-2.0 binary."""

import json
import re
import subprocess
import sys

ALLOWED = {"Apache-2.0", "MIT", "MIT-0", "BSD-2-Clause", "BSD-3-Clause", "ISC", "Zlib", "0BSD"}
ALLOWED |= {"Unicode-3.0", "BSL-1.0", "CC0-1.0", "Unlicense", "CDLA-Permissive-2.0"}
# Its terms bind only its own files, which are used unchanged.
ALLOWED |= {"MPL-2.0"}


def allows(expression: str) -> bool:
    """Of an SPDX expression. An exception only adds permissions."""
    expression = re.sub(r" WITH \S+?(?=[ )]|$)", "", expression.replace("/", " OR "))
    while inner := re.search(r"\(([^()]*)\)", expression):
        expression = expression.replace(inner[0], "MIT" if allows(inner[1]) else "none")
    choices = expression.split(" OR ")
    return any(all(it.strip() in ALLOWED for it in choice.split(" AND ")) for choice in choices)


def main() -> None:
    command = ["cargo", "metadata", "--format-version=1", "--locked"]
    packages = json.loads(subprocess.check_output(command))["packages"]
    if barred := [it for it in packages if not allows(it["license"] or "")]:
        sys.exit("\n".join(f"{it['name']} has the licence {it['license']}" for it in barred))


if __name__ == "__main__":
    main()
