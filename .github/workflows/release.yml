name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Select Rust, and the runner's conda
        run: |
          rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt
          rustup default 1.95
          echo "$CONDA/condabin" >>"$GITHUB_PATH"
      - run: .ci/run

  build:
    needs: test
    strategy:
      matrix:
        # Each target is built on its own kind of machine, since the binary is run to write the completions.
        include:
          - { target: x86_64-unknown-linux-musl, runner: ubuntu-24.04 }
          - { target: aarch64-unknown-linux-musl, runner: ubuntu-24.04-arm }
          - { target: x86_64-apple-darwin, runner: macos-15-intel }
          - { target: aarch64-apple-darwin, runner: macos-15 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build
        run: |
          rustup toolchain install 1.95 --profile minimal --target "$TARGET"
          cargo +1.95 build --locked --release --target "$TARGET"
      - name: Check that the tag is the version
        run: test "$("target/$TARGET/release/tillerman" --version)" = "tillerman ${GITHUB_REF_NAME#v}"
      - name: Pack
        run: |
          name=tillerman-$GITHUB_REF_NAME-$TARGET
          mkdir -p "$name/completions" dist
          cp "target/$TARGET/release/tillerman" LICENSE README.md "$name"
          "$name/tillerman" completions bash >"$name/completions/tillerman.bash"
          "$name/tillerman" completions zsh >"$name/completions/_tillerman"
          "$name/tillerman" completions fish >"$name/completions/tillerman.fish"
          tar -czf "dist/$name.tar.gz" "$name"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist/*.tar.gz
          if-no-files-found: error

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - name: Publish with checksums
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum -- *.tar.gz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes -- *.tar.gz SHA256SUMS
