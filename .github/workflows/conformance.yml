name: conformance

on:
  schedule:
    - cron: "23 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  conformance:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
      - uses: actions/setup-go@v6
        with:
          go-version-file: tests/conformance/controllers/current/go.mod
          cache-dependency-path: tests/conformance/controllers/*/go.sum
      - run: make conformance ARGS=--basetemp=${{ runner.temp }}/conformance
      - if: failure()
        uses: actions/upload-artifact@v6
        with:
          name: controller-logs
          path: ${{ runner.temp }}/conformance/*0/logs

  engines:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        engine: [conda-forge, download]
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
      - run: make test-engines ENGINES=${{ matrix.engine }}

  # nodeplan accepts every Pulumi SDK below 4, so each week's release is tested here.
  newest-sdk:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
      - run: make .venv/.installed-dev
      - run: .venv/bin/pip install --upgrade 'pulumi<4' 'pulumi-kubernetes<5'
      - run: make test-engines ENGINES=download
      - run: .venv/bin/pytest -m 'not toolchain and not thorough'
