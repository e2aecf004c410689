name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: ./.github/actions/set-up
      - run: just lint
      - run: just test

  packages:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: ./.github/actions/set-up
      - run: just test-packages

  scenarios:
    name: ${{ matrix.backend }} ${{ matrix.kubernetes }}
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        backend: [local]
        kubernetes: ["1.29", "1.30", "1.31", "1.32", "1.33", "1.34", "1.35", "1.36"]
        include:
          - {backend: k3s, kubernetes: "1.34"}
          - {backend: kind, kubernetes: "1.34"}
    steps:
      - uses: actions/checkout@v7
      - uses: ./.github/actions/set-up
        with:
          kubernetes: ${{ matrix.kubernetes }}
      - run: just test-e2e "$BACKEND" --kubernetes "$KUBERNETES" --report junit=reports/junit.xml --report html=reports/index.html
        env:
          BACKEND: ${{ matrix.backend }}
          KUBERNETES: ${{ matrix.kubernetes }}
      - run: cargo test --workspace --test cli seeds::give
        if: ${{ matrix.backend == 'local' }}
        env:
          KUBERNETES_VERSION: ${{ matrix.kubernetes }}
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: reports-${{ matrix.backend }}-${{ matrix.kubernetes }}
          path: reports

  deployed:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: ./.github/actions/set-up
      - run: just kind-up
      - run: just test-deployed --report junit=reports/junit.xml
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: reports-deployed
          path: reports
