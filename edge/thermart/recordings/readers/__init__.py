"""One module per file format. Each returns a `RawSequence`."""
