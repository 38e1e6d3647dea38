# A version's tag gets a draft release, which a maintainer publishes. Run by hand, it only builds.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  command:
    strategy:
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: PyO3/maturin-action@v1
        with:
          rust-toolchain: "1.95"
          # On Linux it builds in a container, for glibc 2.28 and later.
          manylinux: "2_28"
          args: --release --locked --strip --bindings bin --manifest-path cli/Cargo.toml --out dist
      # The container leaves its output to root.
      - run: sudo chown -R "$USER" dist
      - run: .ci/package dist
      - uses: actions/upload-artifact@v4
        with:
          name: command-${{ matrix.os }}
          path: dist

  image:
    strategy:
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: |
          docker build --tag xfer .
          version=$(docker run --rm xfer xfer --version | cut -d' ' -f2)
          docker tag xfer "xfer:$version"
          docker save "xfer:$version" | gzip >"xfer-$version-image-$(uname -m).tar.gz"
      - uses: actions/upload-artifact@v4
        with:
          name: image-${{ matrix.os }}
          path: xfer-*.tar.gz

  draft:
    if: github.ref_type == 'tag'
    needs: [command, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Check that the tag is the version that was built
        run: ls "xfer-${GITHUB_REF_NAME#v}"-*.whl
      - run: sha256sum xfer-* >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag xfer-* SHA256SUMS
