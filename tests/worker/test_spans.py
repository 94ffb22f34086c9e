import time

import pytest

from tests.applications import Application, failures, run
from trtmon.channel.layout import MAX_SERIES


@pytest.mark.parametrize("span", ["trtmon.span('infer')", "shared"])
def test_a_thousand_concurrent_tasks_are_all_in_flight_and_all_counted(channel, span):
    code = f"""
        import asyncio, trtmon
        shared = trtmon.span("infer")
        async def request(gate):
            with {span}:
                await gate.wait()
        async def main():
            old, new = asyncio.Event(), asyncio.Event()
            first = [asyncio.create_task(request(old)) for _ in range(999)]
            await asyncio.sleep(0)
            pause()
            last = asyncio.create_task(request(new))
            await asyncio.sleep(0)
            pause()
            old.set()
            await asyncio.gather(*first)
            pause()
            new.set()
            await last
        asyncio.run(main())
        """
    with Application(channel, code) as app:
        app.paused()
        between = time.monotonic()
        assert app.resume().paused().calls("infer").in_flight == 1000
        left = app.resume().paused().calls("infer")
        assert (left.in_flight, left.finished) == (1, 999)
        assert left.oldest_start > between
        series = app.resume().finish().calls("infer")
    assert (series.in_flight, series.peak, series.finished, series.failed) == (0, 1000, 1000, 0)


def test_counts_from_many_threads_are_exact(channel):
    code = """
        import trtmon
        sys.setswitchinterval(1e-6)
        shared = trtmon.span("work")
        @shared
        def decorated(): pass
        def work():
            for _ in range(10_000):
                decorated()
                with shared, trtmon.span("work"):
                    pass
        threads = [threading.Thread(target=work) for _ in range(8)]
        for thread in threads: thread.start()
        for thread in threads: thread.join()
        """
    series = run(channel, code).calls("work")
    assert (series.finished, series.failed, series.in_flight) == (240_000, 0, 0)


def test_the_decorator_covers_each_kind_of_function_to_its_end(channel):
    code = """
        import asyncio, inspect, trtmon
        timed = trtmon.span("timed")
        @timed
        def plain(x, *, y=2): return time.sleep(0.02) or x + y
        @timed
        async def coroutine(x): return await asyncio.sleep(0.02, x)
        @timed
        def generator(): yield (yield time.sleep(0.02))
        @timed
        async def async_generator():
            try:
                yield (yield await asyncio.sleep(0.02))
            except KeyError:
                yield "caught"
        class Model:
            @timed
            def method(self): return time.sleep(0.02) or self
            @timed
            @staticmethod
            def static(): return time.sleep(0.02) or 5
        async def main():
            steps = async_generator()
            assert [await steps.asend(None), await steps.asend(4)] == [None, 4]
            assert await steps.athrow(KeyError()) == "caught"
            await steps.aclose()
            return await coroutine(3)
        steps, model = generator(), Model()
        assert (plain(1, y=5), asyncio.run(main()), next(steps), steps.send(9)) == (6, 3, None, 9)
        steps.close()
        assert (model.method(), model.static()) == (model, 5)
        assert inspect.iscoroutinefunction(coroutine) and inspect.isasyncgenfunction(async_generator)
        assert str(inspect.signature(plain)) == "(x, *, y=2)"
        """
    series = run(channel, code).calls("timed")
    assert (series.finished, series.failed) == (6, 0)
    assert not any(count for count, bound in zip(series.buckets, series.bounds, strict=False) if bound < 0.02)


def test_a_failure_is_published_as_type_and_line_and_never_its_message(channel):
    code = """
        import asyncio, contextlib, trtmon
        async def slow():
            with trtmon.span("infer"):
                await asyncio.sleep(60)
        with contextlib.suppress(asyncio.TimeoutError):
            asyncio.run(asyncio.wait_for(slow(), 0.01))
        with contextlib.suppress(KeyError), trtmon.span("infer"):
            raise KeyError("a customer's secret")  # raises
        """
    app = run(channel, code)
    assert failures(app.calls("infer")) == {"cancelled": 1, "exception": 1}
    assert app.calls("infer").last_error == f"KeyError at {app.line('raises')}"
    assert b"secret" not in app.worker().data


@pytest.mark.parametrize(
    ("limit", "seconds"),
    [("5", 5), ("'1m30s'", 90), ("datetime.timedelta(minutes=2)", 120), ("'soon'", None), ("[]", None)],
)
def test_a_span_publishes_its_own_limit_or_warns_of_a_bad_one(channel, limit, seconds):
    code = f"import datetime, trtmon\nwith trtmon.span('slow', stuck_after={limit}): os._exit(0)"
    with Application(channel, code) as app:
        assert [each.stuck_after for each in app.finish().worker().in_flight] == [seconds]
        assert ("is not a duration" in app.stderr) == (seconds is None)


@pytest.mark.parametrize("names", [MAX_SERIES, 10 * MAX_SERIES])
def test_series_past_the_limit_fold_into_other_and_lose_no_call(channel, names):
    worker = run(
        channel, f"import trtmon\nfor n in range({names}):\n with trtmon.span(str(n)): pass"
    ).worker()
    assert sum(series.finished for series in worker.calls) == names
    assert sum(series.method != "other" for series in worker.calls) == MAX_SERIES
    assert bool(worker.overflow) == (names > MAX_SERIES)


@pytest.mark.parametrize("error", ["KeyboardInterrupt", "TimeoutError"])
def test_a_signal_handler_that_raises_anywhere_leaves_no_call_in_flight(channel, error):
    code = f"""
        import trtmon
        armed, raised, caught = False, 0, 0
        def handler(number, frame):
            global armed, raised
            if armed:
                armed, raised = False, raised + 1
                raise {error}
        @trtmon.span("work")
        def decorated(): pass
        def work():
            while armed:
                decorated()
                with trtmon.span("work"):
                    pass
        decorated()
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, 1e-4, 1e-4)
        while raised < 3000:
            try:
                armed = True
                work()
            except {error}:
                caught += 1
        signal.setitimer(signal.ITIMER_REAL, 0)
        assert caught == raised
        pause()
        """
    with Application(channel, code) as app:
        assert not app.paused().sampled().in_flight


def test_a_bare_decorator_takes_the_functions_name_and_c_code_can_import_under_it(channel):
    code = """
        import trtmon
        parse = trtmon.span(time.strptime)
        assert parse("2027", "%Y").tm_year == 2027
        """
    assert run(channel, code).calls("strptime").finished == 1


def test_a_span_that_can_see_only_a_calls_set_up_says_so(channel):
    code = "import contextlib, trtmon\n@trtmon.span('load')\n@contextlib.contextmanager\ndef load(): yield"
    assert "put it directly above the `def`" in run(channel, code).stderr


def test_an_async_generator_frees_its_items_and_is_closed_as_without_a_span(channel):
    code = """
        import asyncio, trtmon
        class Item:
            def __del__(self): print("freed")
        @trtmon.span("stream")
        async def items():
            try:
                yield Item()
                print("next")
                yield 2
            finally:
                await asyncio.sleep(0.01)
                print("closed")
        async def main():
            await anext(unfinished)
            await anext(unfinished)
        unfinished = items()
        asyncio.run(main())
        """
    app = run(channel, code)
    assert (app.stdout.split(), app.stderr) == (["freed", "next", "closed"], "")
    assert (app.calls("stream").finished, app.calls("stream").failed) == (1, 0)


def test_a_function_that_is_pickled_by_value_counts_where_it_is_loaded(channel):
    code = """
        import cloudpickle, subprocess, trtmon
        @trtmon.span("double")
        def double(x): return 2 * x
        double(1)
        load = "import pickle, sys; f = pickle.load(sys.stdin.buffer); assert f(2) + f(3) == 10"
        subprocess.run([sys.executable, "-c", load], input=cloudpickle.dumps(double), check=True)
        """
    assert sorted(worker.calls[0].finished for worker in run(channel, code).workers()) == [1, 2]
