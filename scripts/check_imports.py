"""Fails if a module imports from a higher layer, if files import each other in a cycle, or if clap
is used outside `cli`. An import of a re-exported name counts as one of the file that defines it."""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A module may import those after it.
LAYERS = [
    *["cli", "ctr", "report", "training", "preprocessing", "scoring", "count", "rank", "matrix"],
    *["engine", "mapreduce", "model", "inference", "metrics", "solver", "trees", "features", "data", "io"],
    *["sort", "loss", "linalg", "text", "encoding", "os"],
]
USE_STATEMENT = re.compile(r"^\s*(pub(?:\(\w+\))? )?use ([^;]+);", re.MULTILINE)
INLINE_PATH = re.compile(r"\b(?:crate|super)(?:::\w+)+")

type ItemPath = tuple[str, ...]


def expand_use_tree(tree: str) -> Iterator[ItemPath]:
    """`a::{b, c::d}` gives `a::b` and `a::c::d`."""
    prefixes = [""]
    for path, delimiter in re.findall(r"([^{},]*)([{},]|$)", re.sub(r" as \w+|\s", "", tree)):
        if delimiter == "{":
            prefixes.append(prefixes[-1] + path)
        elif path:
            yield tuple((prefixes[-1] + path).removesuffix("::self").split("::"))
        if delimiter == "}":
            prefixes.pop()


class SourceTree:
    def __init__(self, root: Path) -> None:
        self.files: dict[ItemPath, Path] = {}
        for file in root.rglob("*.rs"):
            parts = file.relative_to(root).with_suffix("").parts
            if parts[0] not in ("lib", "main") and parts[-1] != "tests":
                self.files[parts[:-1] if parts[-1] == "mod" else parts] = file
        self.imports: dict[ItemPath, list[ItemPath]] = {module: [] for module in self.files}
        self.reexports: dict[ItemPath, ItemPath] = {}
        for module in self.files:
            code = self.read_code(module)
            for visibility, tree in USE_STATEMENT.findall(code):
                for path in (self.make_absolute(module, path) for path in expand_use_tree(tree)):
                    if visibility:
                        self.reexports[module + path[-1:]] = path
                    else:
                        self.imports[module].append(path)
            for path in INLINE_PATH.findall(USE_STATEMENT.sub("", code)):
                self.imports[module].append(self.make_absolute(module, tuple(path.split("::"))))

    def read_code(self, module: ItemPath) -> str:
        """Without comments and tests."""
        return re.sub(r"//.*", "", self.files[module].read_text().split("#[cfg(test)]\nmod tests {")[0])

    def make_absolute(self, module: ItemPath, path: ItemPath) -> ItemPath:
        """Empty for another crate's item."""
        if path[0] == "super":
            return self.make_absolute(module[:-1], path[1:] if path[1] == "super" else ("self", *path[1:]))
        prefix = {"crate": (), "self": module}.get(path[0])
        if prefix is not None:
            return prefix + path[1:]
        return module + path if module + path[:1] in self.files else ()

    def find_defining_module(self, path: ItemPath) -> ItemPath:
        module = next(path[:length] for length in range(len(path), 0, -1) if path[:length] in self.files)
        target = self.reexports.get(path[: len(module) + 1])
        return self.find_defining_module(target) if target else module

    def list_dependencies(self, module: ItemPath) -> set[ItemPath]:
        paths = [*self.imports[module], *(path for name, path in self.reexports.items() if name[:-1] == module)]
        code = USE_STATEMENT.sub("", self.read_code(module))
        # A module that only re-exports a name does not depend on it.
        used = [
            path for path in paths if path and (path in self.imports[module] or re.search(rf"\b{path[-1]}\b", code))
        ]
        children = [module + (name,) for name in re.findall(r"(?<![\w:])(\w+)::", code)]
        return {self.find_defining_module(path) for path in used + [c for c in children if c in self.files]} - {module}


def find_violations(tree: SourceTree) -> Iterator[str]:
    graph = {module: tree.list_dependencies(module) for module in sorted(tree.files)}
    for module, dependencies in graph.items():
        if module[0] != "cli" and re.search(r"\bclap\b", tree.read_code(module)):
            yield f"{tree.files[module]} uses clap"
        for dependency in dependencies:
            if LAYERS.index(dependency[0]) < LAYERS.index(module[0]):
                yield f"{tree.files[module]} imports {tree.files[dependency]}, from a higher layer"
    while True:
        try:
            return graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
            yield "import cycle: " + " -> ".join(str(tree.files[module]) for module in cycle)
            graph[cycle[0]].remove(cycle[1])


if __name__ == "__main__":
    sys.exit("\n".join(find_violations(SourceTree(Path("src")))) or None)
