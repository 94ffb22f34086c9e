"""Attaches trtmon at interpreter start-up, for any Python that has this folder on its PYTHONPATH.

That Python may lack trtmon, or be too old for it, so the package is loaded by path and this file keeps to
syntax that every Python 3 reads.
"""

import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))


def _attach():
    # type: () -> None
    if sys.version_info < (3, 10):  # noqa: UP036
        raise RuntimeError("it needs Python 3.10 or later")
    from importlib.machinery import PathFinder

    # Not through sys.path, which would show the application all the packages that lie beside trtmon.
    spec = PathFinder.find_spec("trtmon", [os.path.normpath(os.path.join(_HERE, "../../.."))])
    if spec is None or spec.loader is None:
        raise RuntimeError("the trtmon package is not around " + _HERE)
    if "trtmon" not in sys.modules:
        from importlib._bootstrap import _load  # type: ignore[attr-defined]  # importlib.util takes 3 ms

        _load(spec)
    from trtmon.worker.attachment import install

    install()


def _chain():
    # type: () -> None
    """Run the sitecustomize that this one hides, and leave it in sys.modules."""
    this = sys.modules.pop("sitecustomize")
    try:
        import sitecustomize  # type: ignore[import-not-found]  # noqa: F401
    except ImportError as error:
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise
        sys.modules["sitecustomize"] = this


sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
try:
    _attach()
except Exception as error:
    sys.stderr.write("trtmon: " + sys.executable + " is not monitored: " + str(error) + "\n")
_chain()
