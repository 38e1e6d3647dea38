name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        # The upgrade tests build the last release from the history.
        with: { fetch-depth: 0 }
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt
      - run: sudo env "PATH=$PATH" "RUSTUP_HOME=$HOME/.rustup" RUSTUP_TOOLCHAIN=1.95 .ci/run

  macos:
    runs-on: macos-15
    timeout-minutes: 45
    env:
      RUSTUP_TOOLCHAIN: "1.95"
      # The default is so long that the tests' sockets would not fit in a path.
      TMPDIR: /tmp
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal
      - run: cargo test --locked --workspace --no-fail-fast
