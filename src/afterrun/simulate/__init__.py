"""Made-up training jobs with known faults, for the demo, the tests and the benchmarks."""
