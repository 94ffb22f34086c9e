import pytest

from tests.applications import Application, evidence, run
from tests.rig.tensorrt import VERSIONS

LATEST = VERSIONS[-1]
MIB = 1 << 20


@pytest.mark.parametrize("address", ["addresses.take()", "4096"])
def test_an_output_buffer_replaces_the_one_before(channel, address):
    code = f"""
        class Mine(Outputs):
            def reallocate_output(self, name, memory, size, alignment): return {address}
        context = load().create_execution_context()
        context.set_output_allocator("output", Mine())
        for size in (1, 8, 2, 8, 2):
            standin.configure(output_size=size << 20)
            context.execute_async_v3(0)
        """
    worker = run(channel, code, tensorrt=LATEST).worker()
    assert worker.ledgers["output_allocator", "Mine"] == (2 * MIB, 8 * MIB, 1, 1)
    assert not evidence(worker, violations=True)


def test_contexts_that_share_an_output_allocator_each_hold_a_buffer_while_they_live(channel):
    code = """
        engine, outputs = load(), Outputs()
        contexts = [engine.create_execution_context() for _ in range(3)]
        for context in contexts * 2:
            context.set_output_allocator("output", outputs)
            context.execute_async_v3(0)
        del contexts
        """
    worker = run(channel, code, tensorrt=LATEST).worker()
    assert worker.ledgers["output_allocator", "Outputs"] == (1024, 3072, 1, 3)


@pytest.mark.parametrize(
    ("body", "live"),
    [
        ("return address", 300),
        ("return addresses.take()", 300),
        ("new = self.allocate(size, alignment, 0); self.deallocate(address); return new", 300),
        ("return 0", 100),
        ("raise MemoryError", 100),
    ],
)
def test_reallocate_moves_a_block_or_leaves_it(channel, body, live):
    code = f"""
        class Resizing(Allocator):
            def reallocate(self, address, alignment, size): {body}
        runtime = runtime_with(Resizing())
        standin.reallocate(runtime, standin.allocate(runtime, 100), 300)
        """
    worker = run(channel, code, tensorrt=LATEST).worker()
    ledger = worker.ledgers["gpu_allocator", "Resizing"]
    assert (ledger.live_bytes, ledger.live_blocks) == (live, 1)
    assert evidence(worker, violations=True) <= {"raised"}


@pytest.mark.parametrize(
    ("setting", "violation"),
    [
        ("double_free", "double_free"),
        ("unknown_free", "unknown_free"),
        ("skip_destructor_free", "leak_at_release"),
    ],
)
def test_a_broken_contract_is_latched(channel, setting, violation):
    app = run(channel, f"standin.configure({setting}=True); load(Allocator())", tensorrt=LATEST)
    assert evidence(app.worker(), violations=True) == {violation}


def test_a_pool_that_hands_one_address_from_thread_to_thread_is_not_at_fault(channel):
    code = """
        import queue
        sys.setswitchinterval(1e-6)
        class Pool(trt.IGpuAllocator):
            free = queue.SimpleQueue()
            free.put(4096)
            def allocate(self, size, alignment, flags): return self.free.get()
            def deallocate(self, memory): return self.free.put(memory) or True
        standin.configure(threads=4, rounds=1000)
        context = load().create_execution_context()
        context.temporary_allocator = Pool()
        context.execute_async_v3(0)
        """
    worker = run(channel, code, tensorrt=LATEST).worker()
    assert worker.ledgers["gpu_allocator", "Pool"] == (0, 512, 0, 1)
    assert not evidence(worker, violations=True)


@pytest.mark.parametrize("cycle", [False, True])
def test_blocks_that_a_destructor_frees_are_no_leak(channel, cycle):
    code = f"""
        class Tidy(Allocator):
            def __del__(self): self.deallocate(self.block)
        tidy = Tidy()
        tidy.block, tidy.me = tidy.allocate(100, 0, 0), tidy if {cycle} else None
        del tidy
        gc.collect()
        """
    worker = run(channel, code, tensorrt=LATEST).worker()
    assert "released" in evidence(worker)
    assert not evidence(worker, violations=True)


@pytest.mark.parametrize("seed", range(3))
def test_the_ledger_agrees_with_a_model_while_destructors_interrupt(channel, seed):
    code = f"""
        import random
        random.seed({seed})
        gc.set_threshold(1)
        allocator, live, peak = Allocator(), {{}}, 0
        class Block:
            def __init__(self, size): self.me, self.address = self, allocator.allocate(size, 256, 0)
            def __del__(self): allocator.deallocate(self.address)
        for _ in range(3000):
            size = random.randrange(1, 10**6)
            live[random.randrange(50)] = Block(size), size
        gc.collect()
        pause()
        print(sum(size for _, size in live.values()), len(live))
        """
    with Application(channel, code, tensorrt=LATEST) as app:
        worker = app.paused().sampled()
        ledger = worker.ledgers["gpu_allocator", "Allocator"]
        assert app.resume().finish().stdout.split() == [str(ledger.live_bytes), str(ledger.live_blocks)]
    assert not evidence(worker, violations=True)


def test_owners_and_contexts_made_for_each_request_leave_nothing_behind(channel):
    code = """
        engine = load()
        def serve(requests):
            for _ in range(requests):
                context = engine.create_execution_context()
                context.temporary_allocator = Allocator()
                context.set_output_allocator("output", Outputs())
                context.execute_async_v3(0)
            gc.collect()
            return sys.getallocatedblocks()
        serve(500)
        pause()
        before = serve(500)
        print(serve(5000) - before)
        """
    with Application(channel, code, tensorrt=LATEST) as app:
        size = len(app.paused().sampled().data)
        assert int(app.resume().finish().stdout) < 500
        assert len(app.worker().data) - size < 1024


def test_a_method_that_retries_by_calling_itself_is_not_at_fault(channel):
    code = """
        import itertools
        class Retrying(Allocator):
            fails = itertools.cycle([True, False])
            def allocate(self, size, alignment, flags):
                return self.allocate(size, alignment, flags) if next(self.fails) else addresses.take()
            def deallocate(self, memory):
                return self.deallocate(memory) if next(self.fails) else True
        load(Retrying())
        """
    worker = run(channel, code, tensorrt=LATEST).worker()
    assert worker.ledgers["gpu_allocator", "Retrying"] == (0, 4096, 0, 1)
    assert not evidence(worker, violations=True)


@pytest.mark.parametrize("warm_up", [0, 5])
@pytest.mark.parametrize("kept", [False, True])
def test_only_tensorrts_own_blocks_count_as_temporary_storage_that_was_kept(channel, warm_up, kept):
    code = f"""
        pool = Allocator()
        class Pooled(Outputs):
            def reallocate_output(self, name, memory, size, alignment): return pool.allocate(size, 0, 0)
        context = load().create_execution_context()
        context.temporary_allocator = pool
        for _ in range({warm_up}): context.execute_async_v3(0)
        standin.configure(keep_temporary=True) if {kept} else context.set_output_allocator("output", Pooled())
        for _ in range(3): context.execute_async_v3(0)
        """
    worker = run(channel, code, tensorrt=LATEST).worker()
    assert evidence(worker, violations=True) == ({"temporary_kept"} if kept else set())


@pytest.mark.parametrize("version", [each for each in VERSIONS if each != "8.6"])
def test_a_holder_that_cleans_up_when_its_cycle_is_collected_is_not_at_fault(channel, version):
    code = """
        class Listener(trt.IDebugListener):
            def process_debug_tensor(self, *args): return True
        class Model:
            def __init__(self):
                self.me, self.listener, self.pool = self, Listener(), Allocator()
                self.block = self.pool.allocate(64, 256, 0)
                self.context = load().create_execution_context()
                self.context.set_debug_listener(self.listener)
            def __del__(self):
                self.context.set_debug_listener(None)
                self.pool.deallocate(self.block)
        Model().context.execute_async_v3(0)
        gc.collect()
        assert not gc.callbacks
        os._exit(0)
        """
    worker = run(channel, code, tensorrt=version).worker()
    assert "released" in evidence(worker)
    assert not evidence(worker, violations=True)


def test_replaced_output_allocators_hold_their_buffers_for_as_long_as_tensorrt_keeps_them(channel):
    code = """
        context = load().create_execution_context()
        for _ in range(100):
            context.set_output_allocator("output", Outputs())
            context.execute_async_v3(0)
        del context
        """
    worker = run(channel, code, tensorrt=LATEST).worker()
    assert worker.ledgers["output_allocator", "Outputs"] == (0, 100 * 1024, 0, 100)
