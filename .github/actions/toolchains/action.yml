name: Toolchains
description: Installs Rust, Go and Python. The scripts install everything else.

runs:
  using: composite
  steps:
    - name: Check that the runner can compile the EC2 SDK
      shell: bash
      run: |
        if (($(free --giga | awk '/^Mem/ {print $2}') < 12)); then
          echo "::error::The EC2 SDK alone needs 8 GB to compile. Set the variable LARGE_RUNNER to a Linux x86-64 runner with 16 GB."
          exit 1
        fi
    - name: Allow the user namespaces in which the image's tests run
      shell: bash
      run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
    - uses: actions/setup-go@v6
      with:
        go-version: "1.26"
        cache-dependency-path: "**/go.sum"
    - uses: actions/setup-python@v6
      with:
        python-version: "3.11"
    # Pinned, because each new clippy finds something new.
    - run: rustup toolchain install 1.95.0 --profile minimal --component clippy,rustfmt && rustup default 1.95.0
      shell: bash
