import ast
import re
import sys
import tomllib
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "tabflow_assets"
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text())
# What needs each of the packages that no module imports.
NEEDED_BY = {"cramjam": "fastavro", "tzdata": "zoneinfo", "dagster-postgres": "dagster"}


def requirements(*, dev):
    extras = SETTINGS["project"]["optional-dependencies"]
    lists = [own for name, own in extras.items() if dev or name != "dev"]
    found = map(Requirement, sum(lists, SETTINGS["project"]["dependencies"]))
    return [r for r in found if r.name != "tabflow" and (not r.marker or r.marker.evaluate())]


def imports():
    """Dotted names from outside the package and the standard library."""
    names = set()
    for file in PACKAGE.rglob("*.py"):
        statements = r"^ *(?:import [\w.]+|from [\w.]+ import (?:\([^)]*\)|[\w, ]+))"
        for statement in re.findall(statements, file.read_text(encoding="utf-8"), re.MULTILINE):
            (node,) = ast.parse(statement.strip()).body
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names.update(prefix + alias.name for alias in node.names)
    # `compression` is in the standard library from Python 3.14, and only mypy reads the stubs.
    own = {*sys.stdlib_module_names, "compression", "mypy_boto3_s3", PACKAGE.name}
    names -= {"backports.zstd"} if sys.version_info >= (3, 14) else set()
    return {name for name in names if name.partition(".")[0] not in own}


def modules_of(name):
    files = (file for file in distribution(name).files if file.suffix in (".py", ".so", ".pyd"))
    return {
        ".".join(f.parts).rsplit(".", len(f.suffixes))[0].removesuffix(".__init__") for f in files
    }


def test_the_dependencies_are_the_packages_that_are_imported():
    declared = {canonicalize_name(r.name) for r in requirements(dev=False)}
    providers = {module: name for name in declared for module in modules_of(name)}

    def provider(name):
        return providers.get(name) or (provider(name.rpartition(".")[0]) if "." in name else None)

    used = {name: provider(name) for name in imports()}

    assert [name for name, found in sorted(used.items()) if found is None] == []
    assert declared - {*used.values(), *NEEDED_BY} == set()


def test_each_dependency_has_a_pin_that_it_allows():
    pins = re.findall(r"^([\w.-]+)==(\S+)", (ROOT / "constraints.txt").read_text(), re.MULTILINE)

    for wanted in requirements(dev=True):
        own = [
            pin for name, pin in pins if canonicalize_name(name) == canonicalize_name(wanted.name)
        ]
        assert own, wanted
        assert all(pin in wanted.specifier for pin in own), wanted
