name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  # What a user with only Go gets. Tests that lack a GPU or a tool skip.
  go-test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    env:
      CGO_ENABLED: "0"
      WEFT_TEST_SEED: ${{ github.sha }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - run: go run ./cmd/weft devices
      - run: go test -timeout 30m ./...

  # Every check, with the tools installed and skips forbidden.
  all-checks:
    runs-on: ubuntu-latest
    container: golang:1.26-bookworm
    timeout-minutes: 120
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install Python and micromamba
        run: |
          git config --global --add safe.directory "$PWD"
          apt-get update
          apt-get install -y --no-install-recommends bzip2 python3-venv
          curl -fsSL https://micro.mamba.pm/api/micromamba/linux-64/latest | tar -xj -C /usr/local bin/micromamba
      - run: .ci/run
