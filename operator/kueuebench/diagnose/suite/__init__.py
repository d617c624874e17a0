"""What the test suite says of its own failures: the build log, its reports and its code."""
