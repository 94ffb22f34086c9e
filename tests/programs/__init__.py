"""Programs that tests run under `trtmon check`, on the real bindings."""
