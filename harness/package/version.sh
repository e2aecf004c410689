#!/usr/bin/env bash
# Prints the version of the source that this script belongs to. It needs no Rust.
set -euo pipefail
sed -n 's/^version = "\(.*\)"$/\1/p' "$(dirname "$0")/../../Cargo.toml"
