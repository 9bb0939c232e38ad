"""The shape of ktop/ui, as docs/architecture.md describes it."""

import ast
import graphlib
from pathlib import Path

import ktop.ui

SOURCES = {f"ktop.ui.{path.stem}": ast.parse(path.read_text()) for path in Path(ktop.ui.__file__).parent.glob("*.py")}


def imported_names(tree):
    """Those under TYPE_CHECKING or inside a function count too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "a relative import would go unseen"
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_no_files_import_one_another_in_a_circle():
    imports = {module: SOURCES.keys() & imported_names(tree) for module, tree in SOURCES.items()}
    assert "ktop.ui.view" in imports["ktop.ui.overview"]
    graphlib.TopologicalSorter(imports).prepare()  # raises CycleError, which names the circle


def test_one_file_imports_the_private_modules_of_textual():
    importers = {
        module
        for module, tree in SOURCES.items()
        if any(name.startswith("textual.") and "._" in name for name in imported_names(tree))
    }
    assert importers == {"ktop.ui.internals"}
