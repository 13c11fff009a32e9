name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

env:
  # clippy's warnings are denied, and each release has new ones.
  RUSTUP_TOOLCHAIN: "1.95.0"

jobs:
  # The scripts install Debian 12's packages by name, so they run in its image.
  quick:
    runs-on: ubuntu-latest
    container: &debian
      image: rust:1.95.0-bookworm
      # The tests trace processes and install seccomp filters of their own.
      options: --cap-add SYS_PTRACE --security-opt seccomp=unconfined
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/prepare
      - run: .ci/run

  test:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest, ubuntu-24.04-arm]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install ${{ env.RUSTUP_TOOLCHAIN }} --profile minimal
      - run: bash ci/test.sh
        shell: bash

  full:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    container: *debian
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/prepare
      - run: ci/full.sh
