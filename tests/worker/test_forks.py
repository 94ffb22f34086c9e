from tests.applications import calls, evidence, run
from tests.rig.tensorrt import VERSIONS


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
