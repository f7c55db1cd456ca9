"""pyproject.toml declares what the source imports. `make test-lowest` tries its bounds."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.rabbit import CHECKOUT


def requirements():
    """Those of the product and its extras, without the development tools."""
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    groups = project["optional-dependencies"] | {"dev": [], "": project["dependencies"]}
    return [Requirement(line) for lines in groups.values() for line in lines]


def imported_modules():
    for package in ("daemon", "protocol"):
        for path in (CHECKOUT / package).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.Import):
                    yield from (alias.name for alias in node.names)
                elif isinstance(node, ast.ImportFrom):
                    yield node.module


def test_every_library_that_the_source_imports_is_declared():
    declared = {canonicalize_name(requirement.name) for requirement in requirements()}
    provided = {
        module
        for module, distributions in packages_distributions().items()
        if declared & set(map(canonicalize_name, distributions))
    }
    imported = {module.partition(".")[0] for module in imported_modules()}
    assert "polars" in imported
    assert imported - provided - sys.stdlib_module_names == {"twinless"}


def test_every_dependency_has_a_lower_bound():
    for requirement in requirements():
        assert ">=" in {bound.operator for bound in requirement.specifier}, requirement
