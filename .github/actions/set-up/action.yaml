name: Set up
description: Installs Rust, just and kind, and restores the caches.
inputs:
  kubernetes:
    description: The version whose binaries and seeds are cached.
    default: "1.34"
runs:
  using: composite
  steps:
    - uses: dtolnay/rust-toolchain@master
      with:
        toolchain: "1.95"
        components: clippy, rustfmt
    - uses: Swatinem/rust-cache@v2
    - uses: extractions/setup-just@v4
    - uses: helm/kind-action@v1
      with:
        version: v0.31.0
        install_only: true
    - uses: actions/cache@v6
      with:
        path: ~/.cache/admitkit
        key: admitkit-${{ runner.os }}-${{ inputs.kubernetes }}-${{ hashFiles('harness/src/host/binaries/pins.txt') }}
