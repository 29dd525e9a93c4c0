name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ${{ vars.LARGE_RUNNER || 'ubuntu-24.04' }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          # The tests read earlier releases.
          fetch-depth: 0
          persist-credentials: false
      - uses: ./.github/actions/toolchains
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/rollcall/target
            ~/.cargo/registry
          key: test-${{ hashFiles('Cargo.lock', 'Cargo.toml', 'scripts/install-tools') }}
          restore-keys: test-
      - run: .ci/run
