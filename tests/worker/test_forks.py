from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from tests.applications import Application, calls, evidence, run
from tests.daemons import get
from tests.rig.tensorrt import VERSIONS
from tests.support import eventually, free_port


def test_each_forked_child_that_works_is_its_own_worker(channel):
    code = """
        import trtmon
        from tests.rig import cuda_control
        trtmon.attach("server")
        allocator = Allocator()
        @trtmon.span("request")
        def serve(): allocator.deallocate(allocator.allocate(100, 0, 0))
        serve()
        for requests in (2, 3, 4, 5, 0):
            if not os.fork():
                for _ in range(requests): serve()
                time.sleep(0.05)
                sys.exit(cuda_control.calls().get("cuInit", 0))
        assert [os.wait()[1] for _ in range(5)] == [0] * 5
        """
    app = run(channel, code, tensorrt=VERSIONS[-1])
    workers = app.workers()
    for method in ("request", "allocate"):
        assert sorted(calls(worker, method).finished for worker in workers) == [1, 2, 3, 4, 5]
    assert {(worker.workload, worker.ending) for worker in workers} == {("server", "clean")}
    assert not any(evidence(worker, violations=True) for worker in workers)
    assert app.stderr == ""  # from 3.12, forking with a second thread warns


def test_a_call_in_flight_at_a_fork_is_counted_once_by_the_parent(channel):
    code = """
        import trtmon
        @trtmon.span("inner")
        def fork():
            return os.fork()
        with trtmon.span("outer"):
            child = fork()
            if child:
                os.waitpid(child, 0)
                os._exit(0)
        with trtmon.span("outer"):
            pass
        """
    parent, child = sorted(run(channel, code).workers(), key=lambda worker: worker.started_at)
    assert [(each.method, each.finished, each.in_flight) for each in parent.calls] == [
        ("inner", 1, 0),
        ("outer", 0, 1),
    ]
    assert [(each.method, each.finished, each.in_flight) for each in child.calls] == [("outer", 1, 0)]


def test_forks_from_several_threads_neither_hang_nor_stop_the_heartbeat(channel):
    code = """
        import trtmon, warnings
        warnings.simplefilter("ignore")  # these threads are the application's own
        ticks = threading.Semaphore(0)
        trtmon.add_source("ticks", ticks.release)
        def fork():
            for _ in range(25):
                with trtmon.span("fork"):
                    os.waitpid(os.fork() or os._exit(0), 0)
        threads = [threading.Thread(target=fork) for _ in range(4)]
        for thread in threads: thread.start()
        for thread in threads: thread.join()
        while ticks.acquire(blocking=False): pass
        assert ticks.acquire(timeout=30)
        """
    assert run(channel, code).calls("fork").finished == 100


def test_thousands_of_short_lived_helpers_leave_the_directory_small(channel):
    code = """
        import trtmon
        for n in range(2000):
            if not (child := os.fork()):
                if n % 10 == 0:
                    with trtmon.span("help"): pass
                os._exit(0)
            os.waitpid(child, 0)
        """
    workers = run(channel, code).workers()
    assert sum(calls(worker, "help").finished for worker in workers) == len(workers) == 200
    assert sum(file.stat().st_size for file in channel.iterdir()) <= 200 * 8192


def test_a_signal_during_a_fork_reaches_the_application_and_the_heartbeat_goes_on(channel):
    code = """
        import random, trtmon
        trtmon.attach()
        random.seed(1)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        def fork_for_ever():
            while True:
                os.fork() or os._exit(0)
        for _ in range(100):
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-3, 1e-2))
                fork_for_ever()
            except KeyboardInterrupt:
                pass
        pause()
        """
    with Application(channel, code) as app:
        first = app.paused().worker().heartbeat
        assert app.sampled().heartbeat > first
        assert app.stderr == ""


def test_a_child_on_its_way_to_another_program_has_one_thread(channel):
    code = """
        import subprocess, trtmon
        trtmon.attach()
        def alone(): assert len(os.listdir("/proc/self/task")) == 1
        subprocess.run(["true"], preexec_fn=alone, check=True)
        """
    assert run(channel, code).worker().ending == "clean"


def test_uwsgi_which_forks_in_c_has_a_worker_in_each_child(channel):
    port = free_port()
    code = f"""
        import trtmon
        @trtmon.span("request")
        def application(environment, start):
            start("200 OK", [])
            return [b"served"]
        if __name__ == "__main__":
            import pyuwsgi
            options = "--master --die-on-term --processes 3 --enable-threads --http-socket 127.0.0.1:{port}"
            pyuwsgi.run([*options.split(), "--wsgi-file", __file__])
        else:
            with trtmon.span("warm-up"): pass
        """

    def answers():
        with suppress(OSError):
            return get(port, "/").body == b"served"

    with Application(channel, code, launcher=[]) as app:
        try:
            eventually(answers)
            with ThreadPoolExecutor(6) as pool:
                assert all(pool.map(lambda _: answers(), range(299)))
            served = [[each.finished for each in w.calls if each.method == "request"] for w in app.workers()]
        finally:
            app.process.terminate()
            app.process.wait(30)
    assert sum(map(sum, served)) == 300
    assert len(served) > 1
