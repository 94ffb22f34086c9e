"""Runs child programs on NVIDIA's real TensorRT bindings, with no GPU. One process holds one version.

    @pytest.mark.parametrize("version", VERSIONS)
    def test_something(version):
        print(run(version, "import standin, tensorrt as trt; ...").stdout)

| version                    | the child imports                | core                                     |
|----------------------------|----------------------------------|------------------------------------------|
| "8.6" to "11.4" (VERSIONS) | tensorrt                         | the stand-in, `nvinfer.c`                |
| "lean", "dispatch" (11.4)  | tensorrt_lean, tensorrt_dispatch | the stand-in; these have no Builder      |
| "rtx"                      | tensorrt_rtx                     | NVIDIA's own: it builds, but cannot load |

Children can also import what is in `site/`: `standin` says what the stand-in does and controls it, and
`tiny_network` gives the RTX core something to build.
"""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

from tests.rig import cuda, wheels
from tests.rig.build import once, shared_library
from tests.rig.wheels import VERSIONS
from tests.support import CACHE

__all__ = ["VERSIONS", "environment", "module_name", "run"]

HERE = Path(__file__).parent


def module_name(version: str) -> str:
    return "tensorrt" if version[0].isdigit() else f"tensorrt_{version}"


def environment(version: str, **driver) -> dict[str, str]:
    """Variables to lay over `os.environ` for a child. The search paths keep their present entries.

    They include the stand-in driver's, `cuda.environment(**driver)`, which IStreamReaderV2 needs.
    RTX gets no driver, since a real core cannot use a stand-in.
    """
    modules = [_package(version), wheels.folder(version), HERE / "site"]
    variables = {"PYTHONPATH": _search("PYTHONPATH", *modules)}
    if version == "rtx":
        return variables
    libraries = _libraries(version)
    variables["LD_LIBRARY_PATH"] = _search("LD_LIBRARY_PATH", *(library.parent for library in libraries))
    variables["STANDIN_NVINFER"] = str(libraries[0])
    return variables | cuda.environment(os.environ | variables, **driver)


def run(version: str, code: str, **variables: str) -> subprocess.CompletedProcess:
    """Run `code` (dedented) in a child, which must succeed. The result has its stdout and stderr as text."""
    child = subprocess.run(
        [sys.executable, "-X", "faulthandler", "-c", textwrap.dedent(code)],
        env=os.environ | environment(version) | variables,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert child.returncode == 0, f"exit status {child.returncode}\n{child.stdout}\n{child.stderr}"
    return child


def _search(variable, *folders):
    return os.pathsep.join(str(entry) for entry in (*folders, os.environ.get(variable)) if entry)


def _package(version):
    """What NVIDIA's meta package does. That one cannot be installed, since it downloads the core."""
    name = module_name(version)

    def write(folder):
        (folder / name).mkdir()
        imports = f"from {name}_bindings import *\nfrom {name}_bindings import __version__\n"
        (folder / name / "__init__.py").write_text(imports)

    return once(CACHE / "packages" / name, write)


def _libraries(version):
    """The stand-in core, then the other libraries that the bindings link, which are empty."""
    major, minor = map(int, wheels.WHEELS[version].release.split(".")[:2])
    core = module_name(version).replace("tensorrt", "libnvinfer")
    others = ["libnvonnxparser", "libnvinfer_plugin", "libnvparsers"]
    return [
        shared_library(HERE / "nvinfer.c", f"{core}.so.{major}", f"-DRELEASE={major * 100 + minor}"),
        *(shared_library(Path(os.devnull), f"{name}.so.{major}") for name in others),
    ]
