"""The rules on what may import what, and on names. Imports under `TYPE_CHECKING` and inside functions count too."""

import ast
import graphlib
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parent.parent
# A package imports only from those after it. The modules directly in `runtime` are above or below them all,
# and `telemetry` is below.
LAYERS = [
    "process",
    "app",
    "playground",
    "api",
    "transport",
    "responses",
    "agent",
    "tools",
    "generation",
    "prompting",
    "sessions",
    "grammars",
    "engine",
    "store",
    "tenants",
]
ABOVE = {"launch", "sandbox_server"}


def module_name(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


FILES = {module_name(path): path for top in ("parsers", "runtime") for path in (ROOT / top).rglob("*.py")}


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in FILES else node.module


IMPORTS = {module: set(imported_by(path)) for module, path in FILES.items()}
EDGES = sorted((module, imported) for module, names in IMPORTS.items() for imported in names)


def within(module, *packages):
    return any(module == package or module.startswith(f"{package}.") for package in packages)


def depth(module):
    name = module.split(".")[1]
    if name in ABOVE:
        return -1
    if (ROOT / "runtime" / name).is_dir() and name != "telemetry":
        return LAYERS.index(name)
    return len(LAYERS)


def api_of(module):
    parts = module.split(".")
    is_in_an_api = parts[:2] == ["runtime", "api"] and len(parts) > 2 and (ROOT / "runtime/api" / parts[2]).is_dir()
    return parts[2] if is_in_an_api else None


def test_no_import_runs_in_a_circle():
    order = graphlib.TopologicalSorter({module: names & FILES.keys() for module, names in IMPORTS.items()})
    assert set(order.static_order()) == FILES.keys()


def test_parsers_are_pure():
    impure = "runtime", "asyncio", "fastapi", "starlette", "torch", "sglang", "aiohttp", "socket", "subprocess"
    assert [edge for edge in EDGES if within(edge[0], "parsers") and within(edge[1], *impure)] == []


def test_imports_run_down_the_layers():
    inside = [edge for edge in EDGES if all(module.startswith("runtime.") for module in edge)]
    assert [(module, imported) for module, imported in inside if depth(module) > depth(imported)] == []


def test_no_api_imports_another():
    into_apis = [edge for edge in EDGES if within(edge[0], "runtime.api") and api_of(edge[1])]
    assert [(module, imported) for module, imported in into_apis if api_of(module) != api_of(imported)] == []


def test_nothing_below_the_transport_knows_http():
    below = [f"runtime.{layer}" for layer in LAYERS[LAYERS.index("transport") + 1 :]]
    assert [e for e in EDGES if within(e[0], *below) and within(e[1], "fastapi", "starlette", "uvicorn")] == []


def test_only_the_engine_imports_sglang():
    assert [e for e in EDGES if within(e[1], "sglang", "torch") and not within(e[0], "runtime.engine")] == []


def test_no_two_public_classes_share_a_name():
    nodes = (node for path in FILES.values() for node in ast.parse(path.read_text()).body)
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef) and not node.name.startswith("_"))
    assert [name for name, count in names.items() if count > 1] == []
