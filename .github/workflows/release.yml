# Builds a wheel for each platform and Python, tests each on its own platform, and publishes on a tag.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: pipx run build --sdist
      - uses: actions/upload-artifact@v4
        with:
          name: dist-sdist
          path: dist/*.tar.gz

  wheels:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { name: linux-x86_64, os: ubuntu-24.04, build: "*-manylinux_x86_64", pgo: 1 }
          - { name: linux-arm64, os: ubuntu-24.04-arm, build: "*-manylinux_aarch64", pgo: 1 }
          - { name: musl-x86_64, os: ubuntu-24.04, build: "*-musllinux_x86_64" }
          - { name: musl-arm64, os: ubuntu-24.04-arm, build: "*-musllinux_aarch64" }
          - { name: macos-arm64, os: macos-15, build: "*-macosx_arm64" }
          - { name: macos-x86_64, os: macos-15-intel, build: "*-macosx_x86_64" }
          - { name: windows-x86_64, os: windows-2025, build: "*-win_amd64" }
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: pipx run cibuildwheel --output-dir dist
        env:
          CIBW_BUILD: cp${{ matrix.build }}
          CIBW_BEFORE_ALL_LINUX: curl -sSf https://sh.rustup.rs | sh -s -- -y --profile minimal --component llvm-tools
          CIBW_ENVIRONMENT_LINUX: PATH=$HOME/.cargo/bin:$PATH MATURIN_PGO=${{ matrix.pgo || 0 }}
          CIBW_ENVIRONMENT_MACOS: MACOSX_DEPLOYMENT_TARGET=11.0
          CIBW_TEST_REQUIRES: pytest
          CIBW_TEST_COMMAND: pytest -q --needs=nothing {project}/tests/messages {project}/tests/streams
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.name }}
          path: dist/*.whl

  publish:
    if: startsWith(github.ref, 'refs/tags/')
    needs: [sdist, wheels]
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1
