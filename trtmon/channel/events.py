"""The events that a worker latches as evidence about a callback owner.

Each is counted under (family, owner, event, method, where, detail). `where` is the user's `file:line`.
"""

# An owner's life.
REGISTERED = "registered"  # where: its class; detail: the base class, such as IStreamWriter
LATE = "late"  # it was made before trtmon attached, so its earlier life is unknown
REQUIRES = "requires"  # method: one that TensorRT needs from this owner
INTERFACE_INFO = "interface_info"  # detail: the kind and version that it reports
ATTACHED = "attached"  # method: the setter; detail: the borrower (runtime, builder, engine or context)
DETACHED = "detached"  # the same; it was replaced or unset, or the borrower is gone
CALLED = "called"  # method: called at least once, by anyone
PROVED = "proved"  # method: TensorRT called it from inside an entry point, and it succeeded
RELEASED = "released"  # the owner was collected

# Faults in its class.
MISSING_METHOD = "missing_method"  # method: required and not overridden
IGNORED_METHOD = "ignored_method"  # method: overridden in vain; detail: the one that TensorRT calls instead
REPLACED_METHOD = "replaced_method"  # method: replaced after it was instrumented

# Faults in its life.
ATTACH_FAILED = "attach_failed"  # method: the setter, which raised or returned False
GETTER_MISMATCH = "getter_mismatch"  # method: the setter, whose getter then gave another object
RELEASED_ATTACHED = "released_attached"  # method: the setter; where: its call; detail: the borrower
CALL_AFTER_RELEASE = "call_after_release"  # method: called after `__del__` had finished
FORKED_CALL = "forked_call"  # method: TensorRT called it in a child of the process that attached it
DESTRUCTOR_RAISED = "destructor_raised"  # detail: the exception's type

# Faults in a ledger.
DOUBLE_FREE = "double_free"
UNKNOWN_FREE = "unknown_free"
DUPLICATE_ADDRESS = "duplicate_address"
MISALIGNED = "misaligned"
LEAK_AT_RELEASE = "leak_at_release"
TEMPORARY_KEPT = "temporary_kept"  # temporary storage outlived the enqueue

# Faults in a call that TensorRT made. The same in a direct call from Python is only a failed call.
RAISED = "raised"  # detail: the exception's type
BAD_RESULT = "bad_result"  # detail: the type of a result that TensorRT cannot convert
RETURNED_NONE = "returned_none"  # a free that TensorRT therefore takes for a failure
NULL_OUTPUT = "null_output"  # an output allocator's "out of memory"
SHAPE_BEFORE_BUFFER = "shape_before_buffer"  # `notify_shape` for a tensor that was never given a buffer
FAILED_SEEK = "failed_seek"
LONG_READ = "long_read"
SHORT_WRITE = "short_write"

# Every other event is a violation.
LIFE = frozenset({REGISTERED, LATE, REQUIRES, INTERFACE_INFO, ATTACHED, DETACHED, CALLED, PROVED, RELEASED})
