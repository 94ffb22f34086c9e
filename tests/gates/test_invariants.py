import json

from hypothesis import given
from hypothesis import strategies as st

from tests.gates.owners import REQUIRED, STAGES, in_state, live, worker
from trtmon import gates
from trtmon.channel import events
from trtmon.gates.faults import RULES

EVENTS = sorted(value for name, value in vars(events).items() if name.isupper() and isinstance(value, str))
FAMILY = st.sampled_from(list(REQUIRED))
NAME = st.sampled_from(["A", "B", "{detail}"])
WORD = st.sampled_from(["", "allocate", "allocate_async", "notify_shape", "bool", "{0}"])
LIVES = st.lists(st.tuples(FAMILY, NAME, st.sampled_from(STAGES)), max_size=4)
EVIDENCE = st.tuples(FAMILY | st.just("logger"), NAME, st.sampled_from(EVENTS), WORD, WORD, WORD)


def snapshot(line, lives, evidence):
    scripted = worker(line)
    for life in lives:
        live(scripted, *life)
    for each in evidence:
        scripted.evidence(*each)
    return scripted.snapshot()


WORKER = st.builds(snapshot, st.sampled_from([None, 8, 10, 11]), LIVES, st.lists(EVIDENCE, max_size=6))
WORKERS = st.lists(WORKER, max_size=3)


def test_every_violation_that_a_worker_can_latch_has_a_rule_on_real_columns():
    assert set(EVENTS) - events.LIFE <= set(RULES)
    assert {column for rule in RULES.values() for column in rule.columns} <= set(gates.COLUMNS)


@given(WORKERS)
def test_counts_and_booleans_agree_with_the_columns(workers):
    for row in gates.review(workers).matrix.rows:
        holding = in_state(row, "ready") | in_state(row, "not_applicable")
        assert sum(map(row.count, gates.COLUMN_STATES)) == row.total_closure_column_count == 15
        assert row.ready_closure_column_count == len(holding)
        assert row.closure_ready == (len(holding) == 15 and not row.deferred_methods)
        assert row.can_attempt_runtime_proof == ("runtime_smoke" in holding)
        assert bool(row.next_work_item) != row.closure_ready


@given(WORKERS)
def test_whatever_is_blocked_or_failing_has_a_blocker_with_a_remedy(workers):
    reviewed = gates.review(workers)
    for row in reviewed.matrix.rows:
        assert in_state(row, "blocked") == {column for column, each in row.blockers.items() if each}
        assert ("runtime_smoke" in row.blockers) == any(c in row.blockers for c in list(gates.COLUMNS)[:13])
        assert all(b.owner and b.problem and b.remedy for each in row.blockers.values() for b in each)
    assert (reviewed.closure.state == "failing") == any(row.blockers for row in reviewed.matrix.rows)
    for result in (*reviewed.gates, reviewed.closure):
        assert result.state != "failing" or result.blockers[0].remedy in result.next_work_item


@given(WORKERS, st.randoms())
def test_the_order_of_workers_does_not_matter(workers, random):
    assert gates.review(workers) == gates.review(random.sample(workers, len(workers)))


@given(
    st.lists(st.builds(snapshot, st.just(10), LIVES, st.lists(EVIDENCE, max_size=6)), min_size=1, max_size=3)
)
def test_over_several_workers_blocked_wins_and_then_ready(workers):
    order = ["blocked", "ready", "not_applicable", "unknown"]
    alone = [gates.review([each]).matrix for each in workers]
    for row in gates.review(workers).matrix.rows:
        for column, state in row.columns.items():
            assert state == min((each.row(row.family).columns[column] for each in alone), key=order.index)


@given(st.sampled_from([10, 11]), LIVES)
def test_a_correct_program_is_never_blocked_at_any_stage(line, lives):
    reviewed = gates.review([snapshot(line, lives, [])])
    assert "failing" not in [result.state for result in (*reviewed.gates, reviewed.closure)]


@given(WORKERS)
def test_a_review_survives_a_round_trip_through_json(workers):
    data = gates.to_json(gates.review(workers))
    assert json.loads(json.dumps(data)) == data
