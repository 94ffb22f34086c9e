"""`trtmon demo`: simulated workers on the real instrumentation. Nothing else in trtmon simulates anything."""
