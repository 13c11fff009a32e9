name: Prepare
description: Adds to the Rust image what the scripts cannot install themselves
runs:
  using: composite
  steps:
    - uses: mamba-org/setup-micromamba@v2
      with:
        init-shell: none
        micromamba-binary-path: /usr/local/bin/micromamba
    - uses: actions/setup-node@v4
      with:
        node-version: 20
    - shell: bash
      run: |
        rustup component add clippy rustfmt
        git config --global --add safe.directory '*'
