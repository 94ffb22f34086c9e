"""Data flows from the worker through the channel and the gates to the daemon, and imports follow it."""

import ast
import sys

import pytest

from tests.support import ROOT

STDLIB = sys.stdlib_module_names
MAY_IMPORT = {
    "channel": {"trtmon.channel", *STDLIB},
    "worker": {"trtmon", "trtmon.worker", "trtmon.channel", "cuda", "pynvml", "sitecustomize", *STDLIB},
    "gates": {
        "trtmon.gates",
        "trtmon.channel",
        *(STDLIB - {"os", "io", "pathlib", "time", "datetime", "socket"}),
    },
}
MAY_NOT_IMPORT = {"daemon": {"trtmon.worker", "trtmon.cli", "trtmon.demo"}}


def imported_by(package):
    names = set()
    for file in (ROOT / "trtmon" / package).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{file} has a relative import"
                names.add(node.module)
    assert names
    return {".".join(name.split(".")[: 2 if name.startswith("trtmon") else 1]) for name in names}


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_a_package_imports_only_what_it_may(package):
    assert imported_by(package) - MAY_IMPORT[package] == set()


@pytest.mark.parametrize("package", MAY_NOT_IMPORT)
def test_a_package_imports_nothing_that_it_may_not(package):
    assert imported_by(package) & MAY_NOT_IMPORT[package] == set()
