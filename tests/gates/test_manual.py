"""docs/gates.md says what the code does."""

import re

from tests.gates.owners import live, worker
from tests.support import ROOT
from trtmon import gates
from trtmon.channel.layout import SUFFIX

PAGE = (ROOT / "docs/gates.md").read_text()


def test_the_examples_run(tmp_path, monkeypatch, capsys):
    segment = live(worker(), "gpu_allocator", until="proved").segment
    (tmp_path / (segment.worker_id + SUFFIX)).write_bytes(bytes(segment))
    monkeypatch.setenv("TRTMON_DIR", str(tmp_path))
    for example in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        exec(example, {})
    assert capsys.readouterr().out.startswith(
        "GpuAllocator: 12 of 15 ready, 0 blocked\nGpuAsyncAllocator: unused"
    )


def test_every_column_gate_and_function_is_described():
    rows = re.findall(r"^\| `(\w+)` \|", PAGE, re.MULTILINE)
    assert set(rows) >= {*gates.COLUMNS, *(result.gate for result in gates.review([]).gates)}
    assert [name for name in gates.__all__ if name.islower() and f"`{name}(" not in PAGE] == []
