"""Correct and defective programs, on NVIDIA's real bindings."""

import json
import re
import subprocess
import sys

import pytest

from tests.programs.checked import HERE, check, check_program
from tests.support import eventually
from trtmon.channel.reader import read_directory
from trtmon.gates import COLUMNS, review

ALLOCATOR, ASYNC, OUTPUT = "gpu_allocator", "gpu_async_allocator", "output_allocator"
LISTENER, STREAM = "debug_listener", "stream_io"
SYMMETRY, MAPPING = "create_destroy_symmetric", "exception_status_mapping"
ADDRESS = re.compile(r"7a5b0|134531\d{9}", re.IGNORECASE)  # those that the programs hand out, in either base
THROWN = {"no_throw_vtable", "runtime_proof"}

# Each program's family, the columns that it blocks besides runtime_smoke, and the method at fault.
DEFECTS = {
    "missing_method": (ALLOCATOR, {"design_gate", SYMMETRY}, "deallocate"),
    "async_methods_on_a_synchronous_allocator": (ALLOCATOR, {"design_gate"}, "allocate_async"),
    "call_after_release": (ALLOCATOR, {"owner_state"}, "deallocate"),
    "shape_before_buffer": (OUTPUT, {"owner_state"}, "notify_shape"),
    "misaligned_block": (ALLOCATOR, {"owner_state"}, "allocate"),
    "listener_collected_while_attached": (
        LISTENER,
        {"keep_alive", "detach_before_release"},
        "set_debug_listener",
    ),
    "used_after_a_fork": (ALLOCATOR, {"non_copyable_storage"}, "allocate"),
    "leak_at_release": (ALLOCATOR, {SYMMETRY}, ""),
    "double_free": (ALLOCATOR, {SYMMETRY}, "deallocate"),
    "free_through_another_allocator": (ALLOCATOR, {SYMMETRY}, "deallocate"),
    "one_address_for_two_blocks": (ALLOCATOR, {SYMMETRY}, "allocate"),
    "temporary_storage_kept": (ASYNC, {SYMMETRY}, "temporary_allocator"),
    "allocator_for_an_input": (OUTPUT, {"attach_detach_control"}, "set_output_allocator"),
    "getter_gives_another_object": (OUTPUT, {"attach_detach_control"}, "set_output_allocator"),
    "destructor_raises": (ALLOCATOR, {"no_throw_destructor"}, "__del__"),
    "allocate_raises": (ALLOCATOR, THROWN, "allocate"),
    "allocate_returns_a_pointer_object": (ALLOCATOR, THROWN, "allocate"),
    "method_replaced": (LISTENER, {"exception_capture"}, "process_debug_tensor"),
    "deallocate_returns_none": (ALLOCATOR, {MAPPING}, "deallocate"),
    "listener_raises": (LISTENER, {*THROWN, MAPPING}, "process_debug_tensor"),
    "notify_shape_raises": (OUTPUT, {*THROWN, MAPPING}, "notify_shape"),
    "short_write": (STREAM, {MAPPING}, "write"),
    "long_read": (STREAM, {MAPPING}, "read"),
    "seek_returns_the_offset": (STREAM, {MAPPING}, "seek"),
}
# Later releases keep a listener alive themselves.
ONLY_ON = {"listener_collected_while_attached": "10.3"}


def programs_in(file):
    return re.findall(r"^def (\w+)", (HERE / file).read_text(), re.MULTILINE)


def assert_only_blocks(result, family, columns, method, program):
    blocked = {name: set(row["blockers"]) for name, row in result.rows.items() if row["blockers"]}
    assert blocked == {family: {*columns, "runtime_smoke"}}, result.out + result.err
    assert (result.code, result.report["outcome"]["status"]) == (1, 0), result.err
    blocker = result.rows[family]["blockers"]["runtime_smoke"][0]
    assert (blocker["owner"], blocker["subject"]) == ("Mine", method)
    file, line = blocker["where"].rsplit(":", 1)
    assert file.endswith(program)
    assert (HERE / program).read_text().splitlines()[int(line) - 1].endswith("# here"), blocker
    assert all(
        text in result.words for text in [*columns, "Mine", method, blocker["where"], blocker["remedy"]]
    )


def assert_passes(result):
    assert result.code == 0, result.out + result.err
    assert "failing" not in result.states.values(), result.out


@pytest.mark.parametrize("version", ["10.3", "10.16", "11.1", "11.4"])
def test_a_correct_program_closes_all_five_families(tmp_path, version):
    result = check_program(tmp_path, version, "correct.py")
    assert_passes(result)
    scores = [(row["ready_closure_column_count"], row["status"]) for row in result.rows.values()]
    assert scores == [(15, "closure-ready")] * 5, result.out
    assert [gate["state"] for gate in result.report["gates"]] == ["passing"] * 7
    assert result.out.count("15 of 15") == 5
    assert result.report["versions"]["tensorrt"].startswith(version)
    assert result.err == ""


def test_on_line_8_two_families_close_and_the_rest_say_that_it_lacks_them(tmp_path):
    result = check_program(tmp_path, "8.6", "correct.py")
    assert_passes(result)
    assert [name for name, row in result.rows.items() if row["closure_ready"]] == [ALLOCATOR, OUTPUT]
    assert [n for n, row in result.rows.items() if row["usage"] == "unsupported"] == [ASYNC, LISTENER, STREAM]
    assert "This TensorRT has no IDebugListener." in result.words


@pytest.mark.parametrize("name", DEFECTS)
def test_a_defect_blocks_only_its_columns_until_the_remedy_is_followed(tmp_path, name):
    version = ONLY_ON.get(name, "11.4")
    result = check_program(tmp_path, version, "defective.py", name)
    assert_only_blocks(result, *DEFECTS[name], "defective.py")
    assert not ADDRESS.search(result.out + json.dumps(result.report))
    assert_passes(check_program(tmp_path, version, "defective.py", name, "fixed"))


@pytest.mark.parametrize("version", ["10.3", "11.4"])
@pytest.mark.parametrize("name", programs_in("unusual.py"))
def test_a_correct_program_is_never_blocked(tmp_path, name, version):
    result = check_program(tmp_path, version, "unusual.py", name)
    assert_passes(result)
    assert result.states["closure"] == "passing"


def test_every_column_that_can_be_blocked_has_a_defective_program():
    assert sorted(DEFECTS) == sorted(programs_in("defective.py"))
    blocked = {column for _, columns, _ in DEFECTS.values() for column in columns}
    # Every defect blocks the smoke column, damaged_counts.py the accounting, and nothing can block the third.
    assert set(COLUMNS) - blocked == {"runtime_smoke", "in_flight_accounting", "pointer_escape_blocked"}


def test_dropping_a_listener_is_no_defect_where_tensorrt_keeps_it_alive(tmp_path):
    assert_passes(check_program(tmp_path, "10.16", "defective.py", "listener_collected_while_attached"))


def test_a_short_write_to_nvidias_own_core_is_found(tmp_path):
    assert_only_blocks(
        check_program(tmp_path, "rtx", "rtx_writer.py"), STREAM, {MAPPING}, "write", "rtx_writer.py"
    )
    fixed = check_program(tmp_path, "rtx", "rtx_writer.py", "fixed")
    assert_passes(fixed)
    assert fixed.rows[STREAM]["closure_ready"]


def test_counts_that_disagreed_for_a_while_stay_blocked(tmp_path):
    result = check_program(tmp_path, "11.4", "damaged_counts.py", TRTMON_INTERVAL="50ms")
    assert_only_blocks(result, ALLOCATOR, {"in_flight_accounting"}, "allocate", "damaged_counts.py")
    assert_passes(check_program(tmp_path, "11.4", "damaged_counts.py", "fixed", TRTMON_INTERVAL="50ms"))


def test_direct_calls_are_never_runtime_proof(tmp_path):
    code = """if True:
        import owners
        allocator, outputs, listener = owners.Allocator(), owners.Outputs(), owners.Listener()
        stream_ordered, reader = owners.AsyncAllocator(), owners.Reader()
        context = owners.context_with(temporary=allocator, outputs=outputs, listener=listener)
        allocator.deallocate(allocator.allocate(64, 0, 0))
        stream_ordered.deallocate_async(stream_ordered.allocate_async(64, 0, 0, 0), 0)
        outputs.reallocate_output("output", 0, 64, 256)
        outputs.notify_shape("output", (1,))
        listener.process_debug_tensor(0, 0, 0, (1,), "output", 0)
        reader.read(8, 0)
        del context
    """
    result = check(
        tmp_path, sys.executable, "-c", f"import sys; sys.path.append({str(HERE)!r})\n{code}", version="11.4"
    )
    assert_passes(result)
    proofs = [(row["columns"]["runtime_proof"], row["runtime_evidence_kind"]) for row in result.rows.values()]
    assert proofs == [("unknown", "unproved-calls")] * 5


def test_a_busy_healthy_worker_fails_no_gate_over_a_minute(tmp_path):
    result = check_program(
        tmp_path, "11.4", "busy.py", "60", TRTMON_INTERVAL="100ms", TRTMON_LEAK_WINDOW="20s"
    )
    assert_passes(result)
    judged = ["stuck_call", "stale_worker", "call_failures", "memory_leak", "closure"]
    assert [result.states[gate] for gate in judged] == ["passing"] * 5
    assert all(row["closure_ready"] for row in result.rows.values()), result.out
    assert "Pool.allocate_async: 1 of " in result.words


def test_the_demo_is_never_runtime_proof(channel):
    def proofs_of_called_families():
        rows = review(snapshot for snapshot, _ in read_directory(channel)[0]).matrix.rows
        failed = any(row.blockers for row in rows)  # by then, every simulated worker has made many calls
        return failed and {
            row.columns["runtime_proof"] for row in rows if row.runtime_evidence_kind != "none"
        }

    with subprocess.Popen(
        [sys.executable, "-m", "trtmon", "demo", "--workers-only", "--dir", channel]
    ) as demo:
        try:
            assert "ready" not in eventually(proofs_of_called_families, every=0.2)
        finally:
            demo.terminate()


def test_line_8_needs_the_synchronous_form_of_reallocate_output(tmp_path):
    result = check_program(tmp_path, "8.6", "unusual.py", "an_output_allocator_has_only_the_async_form")
    assert [each["subject"] for each in result.rows[OUTPUT]["blockers"]["design_gate"]] == [
        "reallocate_output"
    ]
