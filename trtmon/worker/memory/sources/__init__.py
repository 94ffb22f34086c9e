"""The built-in sources. `sampling` lists them."""
