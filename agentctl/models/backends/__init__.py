"""One module per kind of model. Each has `connect(ref, env)`, which yields a `Connection`."""
