#!/usr/bin/env bash
# Writes this machine's archive and wheel to dist/, with their checksums. Needs Rust and Python.
set -euo pipefail
cd "$(dirname "$0")/../.."

target=$(rustc --print host-tuple)
builds=${CARGO_TARGET_DIR:-$PWD/target}
tools=$builds/package-tools
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

python3 -m venv "$tools"
"$tools/bin/pip" install --quiet --disable-pip-version-check \
  --requirement harness/package/requirements.txt
export PATH=$tools/bin:$PATH

# zig links against the symbols of an old glibc, and maturin fails if a newer one slips in.
options=(--release --target "$target" --manifest-path harness/Cargo.toml --out "$work/dist")
if [[ $target == *-linux-gnu ]]; then
  options+=(--zig --compatibility manylinux_2_28)
fi
maturin build "${options[@]}"

name=admitkit-$target
mkdir -p "$work/$name/completions"
cp "$builds/$target/release/admitkit" LICENSE README.md "$work/$name"
"$work/$name/admitkit" completions bash >"$work/$name/completions/admitkit.bash"
"$work/$name/admitkit" completions fish >"$work/$name/completions/admitkit.fish"
"$work/$name/admitkit" completions zsh >"$work/$name/completions/_admitkit"
tar -czf "$work/dist/$name.tar.gz" -C "$work" "$name"
(cd "$work/dist" && shasum -a 256 -- *.tar.gz *.whl >SHA256SUMS)

rm -rf dist
mv "$work/dist" dist
cat dist/SHA256SUMS
