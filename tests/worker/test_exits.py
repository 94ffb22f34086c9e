import signal

import pytest

from tests.applications import Application, calls, run

WORK = "import trtmon\nwith trtmon.span('work'): pass\n"
HANDLER = "for n in (signal.SIGABRT, signal.SIGTERM): signal.signal(n, lambda number, frame: sys.exit(0))\n"
CHILD = """
import multiprocessing, trtmon
def child():
    with trtmon.span("work"): pass
    {}
if __name__ == "__main__":
    process = multiprocessing.get_context({!r}).Process(target=child)
    process.start()
    process.join()
"""


@pytest.mark.parametrize(
    ("end", "status", "ending", "error"),
    [
        ("pass", 0, "clean", None),
        ("sys.exit()", 0, "clean", None),
        ("os._exit(0)", 0, "clean", None),
        ("try: sys.exit(2)\nexcept SystemExit: pass", 0, "clean", None),
        ("threading.Thread(target=sys.exit, args=(2,)).start()", 0, "clean", None),
        ("raise MemoryError  # here", 1, "error", "MemoryError"),
        ("sys.exit(3)  # here", 3, "error", "SystemExit"),
        (
            "import asyncio\nasync def main(): sys.exit(3)  # here\nasyncio.run(main())",
            3,
            "error",
            "SystemExit",
        ),
        ("class App: quit = sys.exit\nApp().quit(3)  # here", 3, "error", "SystemExit"),
        ("import pickle; pickle.loads(pickle.dumps(os._exit))(0)", 0, "clean", None),
        ("os._exit(3)  # here", 3, "error", "os._exit"),
        ("try: 1 / 0  # here\nexcept Exception: sys.exit(1)", 1, "error", "ZeroDivisionError"),
        (HANDLER + "signal.raise_signal(signal.SIGABRT)  # here", 0, "error", "SIGABRT"),
        (HANDLER + "signal.raise_signal(signal.SIGTERM)", 0, "clean", None),
        ("sys.exit(143)", 143, "killed", None),
        ("os.kill(os.getpid(), signal.SIGINT); time.sleep(9)", -signal.SIGINT, "killed", None),
        ("os.kill(os.getpid(), signal.SIGTERM)", -signal.SIGTERM, None, None),
    ],
)
def test_a_worker_says_how_it_ended(channel, end, status, ending, error):
    app = run(channel, WORK + end, status=status)
    worker = app.worker()
    assert (worker.ending, worker.notes.get("exit_error")) == (
        ending,
        error and f"{error} at {app.line('here')}",
    )


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
@pytest.mark.parametrize("end", ["pass", "raise KeyError  # here"])
def test_a_multiprocessing_child_is_the_worker_and_says_how_it_ended(channel, method, end):
    app = run(channel, CHILD.format(end, method))
    worker = app.worker()
    assert (worker.workload, calls(worker, "work").finished) == ("app", 1)
    expected = ("clean", None) if end == "pass" else ("error", f"KeyError at {app.line('here')}")
    assert (worker.ending, worker.notes.get("exit_error")) == expected


def test_an_exit_does_not_wait_for_a_source_that_hangs(channel):
    code = """
        import trtmon
        entered = threading.Event()
        trtmon.add_source("hangs", lambda: entered.set() or time.sleep(600))
        trtmon.attach()
        entered.wait()
        """
    with Application(channel, code) as app:
        assert app.finish().worker().ending == "clean"


def test_a_multiprocessing_child_can_pickle_itself_for_a_child_of_its_own(channel):
    code = """
        import multiprocessing
        multiprocessing.set_start_method("spawn", force=True)
        class Server(multiprocessing.Process):
            def helper(self): print("helped")
            def run(self):
                child = multiprocessing.Process(target=self.helper)
                child.start()
                child.join()
        if __name__ == "__main__":
            server = Server()
            server.start()
            server.join()
        """
    assert run(channel, code).stdout == "helped\n"
