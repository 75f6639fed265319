"""Imports run one way, from the commands down to the files."""

import ast
import importlib.util
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
FOLDERS = {"kgmill": ROOT / "src/kgmill", "kgmill.tasks": ROOT / "tasks", "kgmill.flows": ROOT / "flows"}

# A package may import only those before it.
LAYERS = [
    *["errors", "runtime", "io", "settings", "graph", "extraction", "logic", "models", "fusion", "completion"],
    *["vectors", "carrying", "label_free", "labels", "learning", "llm", "audit", "serving", "labelling", "release"],
    *["inference", "web", "tasks", "workspace", "flows", "api", "workbench", "cli"],
]
LIBRARY = LAYERS[: LAYERS.index("tasks")]


def read_imports():
    """Return each module with every name that it imports, in functions too."""
    imports = {}
    for package, folder in FOLDERS.items():
        for file in folder.rglob("*.py"):
            parts = [package, *file.relative_to(folder).with_suffix("").parts]
            names = imports[".".join(parts).removesuffix(".__init__")] = set()
            for node in ast.walk(ast.parse(file.read_bytes())):
                if isinstance(node, ast.Import):
                    names |= {alias.name for alias in node.names}
                elif isinstance(node, ast.ImportFrom):
                    base = importlib.util.resolve_name("." * node.level + (node.module or ""), ".".join(parts[:-1]))
                    names |= {f"{base}.{alias.name}" for alias in node.names}
    return imports


IMPORTS = read_imports()


def within(name, package):
    return f"{name}.".startswith(f"{package}.")


def breaches(package, forbidden):
    modules = [module for module in IMPORTS if within(module, package)]
    assert modules, f"there is no {package}"
    return [
        f"{module} imports {name}"
        for module in modules
        for name in sorted(IMPORTS[module])
        if any(within(name, other) for other in forbidden)
    ]


def test_every_package_has_its_place_in_the_order():
    assert {module.split(".")[1] for module in IMPORTS if "." in module} == {*LAYERS, "__main__"}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_package_imports_only_those_below_it(layer):
    above = [f"kgmill.{name}" for name in LAYERS[LAYERS.index(layer) + 1 :]]
    assert breaches(f"kgmill.{layer}", above) == []


@pytest.mark.parametrize("layer", LIBRARY)
def test_the_library_knows_no_orchestrator(layer):
    assert breaches(f"kgmill.{layer}", ["prefect", "dvc"]) == []


@pytest.mark.parametrize("layer", ["labels", "audit", "labelling", "release"])
def test_the_gate_knows_no_model(layer):
    assert (
        breaches(f"kgmill.{layer}", ["kgmill.models", "kgmill.fusion", "kgmill.completion", "kgmill.label_free"]) == []
    )


def test_audit_statistics_touch_no_file_and_no_database():
    assert breaches("kgmill.audit.statistics", ["duckdb", "pathlib", "pyarrow", "kgmill.io", "kgmill.labels"]) == []


@pytest.mark.parametrize("parent", ["kgmill.audit", "kgmill.models", "kgmill.inference"])
def test_subpackages_form_no_cycle(parent):
    """The parent's own modules each count as one node, like a subpackage."""
    depth = parent.count(".") + 1
    needs = {}
    for module, names in IMPORTS.items():
        if module.startswith(f"{parent}."):
            child = module.split(".")[depth]
            others = {name.split(".")[depth] for name in names if name.startswith(f"{parent}.")}
            needs.setdefault(child, set()).update(others - {child})
    assert list(TopologicalSorter(needs).static_order())
