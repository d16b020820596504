"""Checks that no source files of a crate import each other, directly or in a circle."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

Module = tuple[str, ...]

USE = re.compile(r"^\s*(pub(?:\([^)]*\))? )?use ([^;]+);", re.MULTILINE)
INLINE_PATH = re.compile(r"\b(?:crate|super)(?:::\w+)+")


def module_of(file: Path, source: Path) -> Module:
    parts = file.relative_to(source).with_suffix("").parts
    return parts[:-1] if parts[-1] in ("mod", "lib", "main") else parts


def expanded(tree: str) -> Iterator[list[str]]:
    """The paths of a use tree such as `a::{b, c::{self, d}}`."""
    prefixes, path = [[]], []  # type: list[list[str]], list[str]
    for token in [*re.findall(r"\w+|[{},]", re.sub(r" as \w+", "", tree)), ","]:
        if token == "{":
            prefixes.append(prefixes[-1] + path)
        elif token not in ",}":
            path = [*path, token]
            continue
        elif path:
            yield prefixes[-1] + [it for it in path if it != "self"]
        if token == "}":
            prefixes.pop()
        path = []


def absolute(path: list[str], module: Module) -> Module:
    while path[:1] == ["super"]:
        path, module = path[1:], module[:-1]
    return tuple(path[1:]) if path[:1] == ["crate"] else (*module, *path)


def imports(source: Path) -> dict[Path, set[Path]]:
    """For each file, the files that define what it uses. A re-export is followed, not counted."""
    files = {module_of(it, source): it for it in source.rglob("*.rs")}
    used: dict[Module, list[Module]] = {}
    aliases: dict[Module, Module] = {}
    for module, file in files.items():
        code = re.sub(r"//.*", "", file.read_text().split("#[cfg(test)]\nmod ")[0])
        body = re.sub(r"\bmod \w+;", "", USE.sub("", code))
        paths = [it.split("::") for it in INLINE_PATH.findall(body)]
        paths += [[it] for it in re.findall(r"(?<!::)\b(\w+)::", body) if (*module, it) in files]
        for is_public, tree in USE.findall(code):
            for path in expanded(tree):
                aliases[(*module, path[-1])] = absolute(path, module)
                if not is_public or re.search(rf"\b{path[-1]}\b", body):
                    paths.append(path)
        used[module] = [absolute(it, module) for it in paths]

    def definer(path: Module) -> Path:
        size = max(it for it in range(len(path) + 1) if path[:it] in files)
        item = path[: size + 1]
        target = aliases.get(item, item)
        return definer(target) if target[: size + 1] != item else files[path[:size]]

    return {files[it]: set(map(definer, paths)) - {files[it]} for it, paths in used.items()}


def circles(edges: dict[Path, set[Path]]) -> set[frozenset[Path]]:
    def reachable(start: Path) -> set[Path]:
        seen, waiting = set(), list(edges[start])
        while waiting:
            if (file := waiting.pop()) not in seen:
                seen.add(file)
                waiting.extend(edges[file])
        return seen

    reach = {it: reachable(it) for it in edges}
    return {frozenset(it for it in reach[file] if file in reach[it]) for file in edges} - {
        frozenset()
    }


def main() -> int:
    found = [it for source in Path("crates").glob("*/src") for it in circles(imports(source))]
    lines = sorted("These import each other: " + " ".join(sorted(map(str, it))) for it in found)
    print("\n".join(lines) or "No files import each other")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
