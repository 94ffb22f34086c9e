"""Makes things under `.cache` once, however many pytest processes ask for them at the same time."""

import fcntl
import hashlib
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from tests.support import CACHE, program


def once(folder: Path, fill: Callable[[Path], None]) -> Path:
    """Return `folder`, which `fill` fills on first use. It appears whole or not at all."""
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with open(f"{folder}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not folder.exists():
                partial = Path(f"{folder}.partial")
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir()
                fill(partial)
                partial.rename(folder)
    return folder


def shared_library(source: Path, soname: str, *cc_flags: str) -> Path:
    """Compile one C file, and return the library. It is alone in its folder, for LD_LIBRARY_PATH.

    It is compiled again when the flags, the source or the header of the same name change.
    """
    texts = [path.read_bytes() for path in (source, source.with_suffix(".h")) if path.exists()]
    key = hashlib.sha256(repr((texts, cc_flags)).encode()).hexdigest()[:16]

    def compile_into(folder):
        options = ["-shared", "-fPIC", "-O2", "-std=gnu11", "-Wall", "-pthread", f"-Wl,-soname,{soname}"]
        command = [program("cc"), *options, "-o", folder / soname, "-xc", source, *cc_flags]
        subprocess.run(command, check=True)

    return once(CACHE / "lib" / f"{soname}-{key}", compile_into) / soname
