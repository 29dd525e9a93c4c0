name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yml

  build:
    runs-on: ${{ vars.LARGE_RUNNER || 'ubuntu-24.04' }}
    timeout-minutes: 240
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: ./.github/actions/toolchains
      - run: scripts/audit
      - run: rustup target add aarch64-unknown-linux-gnu
      - run: scripts/release
        env:
          RELEASE_TAG: ${{ github.ref_name }}
      - run: scripts/test-release
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist

  # This build has never run, so a failure does not hold back the release, and its file says so.
  untried:
    name: The command for macOS (untried)
    continue-on-error: true
    runs-on: macos-15
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95.0 --profile minimal && rustup default 1.95.0
      # Without the feature `ec2`, which needs more memory than the runner has.
      - run: cargo build --release --locked --bin rollcall
      - run: |
          target/release/rollcall --version
          tar -czf "rollcall-${GITHUB_REF_NAME#v}-aarch64-macos-untried.tar.gz" LICENSE -C target/release rollcall
      - uses: actions/upload-artifact@v4
        with:
          name: macos
          path: rollcall-*-untried.tar.gz

  publish:
    needs: [test, build, untried]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
      # For signing as this workflow, with no key to keep.
      id-token: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - name: Check the files, and add the untried build's checksum
        working-directory: dist
        run: |
          sha256sum --check SHA256SUMS
          find . -name '*-untried.tar.gz' -printf '%P\n' | xargs --no-run-if-empty sha256sum >>SHA256SUMS
      - run: scripts/install-tools publish && echo "$PWD/.tools/bin" >>"$GITHUB_PATH"
      - name: Push and sign the image and the chart, and sign the checksums
        shell: bash
        run: |
          crane auth login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          scripts/publish dist "ghcr.io/${GITHUB_REPOSITORY,,}" | xargs cosign sign --yes
          cosign sign-blob --yes --bundle dist/SHA256SUMS.sigstore.json dist/SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
      - run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
