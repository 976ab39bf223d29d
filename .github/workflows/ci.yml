# Checked with actionlint (`nox -s workflow`). It has never run on GitHub.
name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # the API check reads the last release
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
      - run: bash .ci/run

  matrices:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        session:
          [transformers, pythons-3.12, pythons-3.13, pythons-3.14, libraries(oldest), libraries(newest)]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
      - run: python tools/run.py "$SESSION"
        env:
          SESSION: ${{ matrix.session }}

  sdists:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python tools/run.py build
      - uses: actions/upload-artifact@v4
        with:
          name: sdists-and-pure-wheels
          path: |
            dist/*.tar.gz
            dist/*-none-any.whl

  wheels:
    needs: sdists
    runs-on: ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
        package: [diskcache, profiling, bufferview]
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: sdists-and-pure-wheels
          path: dist
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install "cibuildwheel>=3,<4"
      # From the sdist, which carries the version and the build hook.
      - run: python -m cibuildwheel --output-dir wheelhouse dist/"underlay_$PACKAGE"-*.tar.gz
        shell: bash
        env:
          PACKAGE: ${{ matrix.package }}
          CIBW_BUILD: cp311-* cp312-* cp313-* cp314-*
          CIBW_ARCHS: native
          CIBW_TEST_COMMAND: python -c "import underlay_${{ matrix.package }}"
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.package }}-${{ matrix.os }}
          path: wheelhouse/*.whl
