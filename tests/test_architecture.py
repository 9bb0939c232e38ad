"""What docs/architecture.md says, where import-linter cannot hold it."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "ktop"


def calls_in(path):
    nodes = ast.walk(ast.parse(path.read_text()))
    return {node.func.id for node in nodes if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)}


def test_only_a_wording_file_makes_a_phrase():
    makers = {path.name for path in PACKAGE.rglob("*.py") if "Phrase" in calls_in(path)}
    assert makers and all(name.endswith("wording.py") for name in makers)


def test_every_file_that_the_manual_names_exists():
    named = re.findall(r"`(\w+/[\w/]+\.py)`", (ROOT / "docs" / "architecture.md").read_text())
    assert len(named) > 30
    assert [name for name in named if not ((PACKAGE / name).exists() or (ROOT / name).exists())] == []
