"""Each module adds its cases to `benchmarks.harness.CASES`. Libraries are imported inside each side."""
