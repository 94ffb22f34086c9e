"""A program behaves with trtmon as it does without."""

import pytest

from tests.applications import run
from tests.rig.tensorrt import VERSIONS

PROGRAM = """
    import copy, inspect, pickle, traceback, weakref
    def attempt(action):
        try:
            print(repr(action()))
        except BaseException as error:
            frames = traceback.extract_tb(error.__traceback__)
            if sys.version_info < (3, 11):  # where a wrapper cannot take its frame out of a traceback
                frames = [frame for frame in frames if frame.filename == __file__]
            frames = [(frame.name, frame.lineno) for frame in frames]
            print(type(error).__name__, str(error).split("Invoked with")[0], frames, repr(error.__context__))

    class Mine(Allocator):
        def __init__(self, name):
            super().__init__()
            self.name = name
        def __del__(self): print("destroyed", self.name)
        def __reduce__(self): return Mine, (self.name + "'",)
        def allocate(self, size: int, alignment, /, flags=7) -> int:
            "Documented."
            if size == 13:
                raise KeyboardInterrupt(size)
            return (size, alignment, flags) if size < 10 else super().allocate(size, alignment, flags)
        def deallocate(self, memory):
            print("freed", hex(memory), "by", self.name)
            return True

    def main():
        mine, outputs = Mine("mine"), Outputs()
        print(inspect.signature(mine.allocate), Mine.allocate.__qualname__, mine.allocate.__doc__)
        print(vars(mine), type(mine), sorted(vars(Mine)), inspect.getsourcelines(Mine.allocate)[1])
        print(trt.IExecutionContext.execute_async_v3.__doc__, trt.Runtime.gpu_allocator.__doc__)
        print(trt.__spec__.loader is trt.__loader__, type(trt.__loader__))
        attempt(lambda: mine.allocate(1, 2))
        attempt(lambda: mine.allocate(1, 2, flags=3))
        attempt(lambda: mine.allocate(size=1, alignment=2))
        attempt(lambda: mine.allocate())
        attempt(lambda: mine.allocate(13, 0, 0))
        attempt(lambda: vars(copy.copy(mine)))
        attempt(lambda: vars(pickle.loads(pickle.dumps(mine))))

        runtime = runtime_with(mine)
        attempt(lambda: standin.allocate(runtime, 13))
        attempt(lambda: runtime.gpu_allocator)
        attempt(lambda: setattr(runtime, "gpu_allocator", 5))
        attempt(lambda: runtime.deserialize_cuda_engine(5))
        engine = runtime.deserialize_cuda_engine(standin.plan())
        context = engine.create_execution_context()
        context.temporary_allocator = scratch = Mine("scratch")
        print(context.set_output_allocator("output", outputs), context.execute_async_v3(0))
        print(context.get_output_allocator("output") is outputs, context.temporary_allocator is scratch)
        print(type(engine), type(context), context.engine is engine, standin.received())
        attempt(lambda: context.execute_async_v3("stream"))
        print([sys.getrefcount(each) for each in (mine, outputs, scratch, runtime, engine, context)])
        for name, each in dict(runtime=runtime, engine=engine, context=context, outputs=outputs).items():
            weakref.finalize(each, print, "collected", name)
        del each, mine, outputs, scratch
        runtime = engine = None
        print("only the context is left")
        context = None
        print("end", threading.active_count())

    gc.disable()
    main()
    """


@pytest.mark.parametrize("version", VERSIONS)
def test_results_exceptions_identities_signatures_and_destructor_order_are_unchanged(channel, version):
    without = run(channel, PROGRAM, tensorrt=version, launcher=[]).stdout
    monitored = run(channel, PROGRAM, tensorrt=version)
    assert monitored.stdout == without
    assert without.index("only the context") < without.index("destroyed mine\n") < without.index("end")
    assert monitored.calls("allocate", "Mine").finished == 7


def test_disabled_it_changes_and_publishes_nothing(channel):
    code = """
        import trtmon
        trtmon.attach("off")
        def work(): pass
        assert trtmon.span("work")(work) is work
        with trtmon.span("block"):
            load(trtmon.watch(Allocator(), "named"))
        assert not hasattr(Allocator.allocate, "__wrapped__") and not hasattr(sys.exit, "__wrapped__")
        assert len(os.listdir("/proc/self/task")) == 1
        """
    app = run(channel, code, tensorrt=VERSIONS[-1], TRTMON_DISABLE="1")
    assert (list(channel.iterdir()), app.stderr) == ([], "")
