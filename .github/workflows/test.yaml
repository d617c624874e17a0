name: Test

on:
  push:
    branches: ["**"]
  pull_request:
  workflow_call:

permissions:
  contents: read

# A newer push replaces the run of an older one.
concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    # The tests take Chromium and promtool from Debian's packages, and 3.11 is the Python of the operator's image.
    container:
      image: python:3.11-bookworm
      # The sandbox's processes outlive their parent, so something must reap them. Chromium needs the shared memory.
      options: --init --shm-size=1g
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      # Each program is stored under its version, so an older cache still saves building those that did not change.
      - name: Cache the sandbox's programs
        uses: actions/cache@v5
        with:
          path: |
            ~/.cache/kueuebench
            ~/go/pkg/mod
          key: sandbox-${{ runner.arch }}-${{ hashFiles('operator/kueuebench/sandbox/install.py', 'operator/kueuebench/sandbox/pins/**') }}
          restore-keys: sandbox-${{ runner.arch }}-
      - run: .ci/run
