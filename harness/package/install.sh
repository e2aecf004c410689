#!/usr/bin/env bash
# Installs the admitkit binary of a release, after checking it against the release's checksums.
#
# Usage: install.sh RELEASE-URL FOLDER
# RELEASE-URL is the address under which the release's archives and SHA256SUMS are found.
set -euo pipefail

fail() {
  echo "error: $*" >&2
  exit 1
}

[[ $# == 2 ]] || fail "usage: install.sh RELEASE-URL FOLDER"
release=${1%/}
folder=$2

case "$(uname -s) $(uname -m)" in
  "Linux x86_64") target=x86_64-unknown-linux-gnu ;;
  "Linux aarch64") target=aarch64-unknown-linux-gnu ;;
  "Darwin x86_64") target=x86_64-apple-darwin ;;
  "Darwin arm64") target=aarch64-apple-darwin ;;
  *) fail "releases are built for Linux and macOS on x86-64 and Arm, not for $(uname -sm)" ;;
esac
archive=admitkit-$target.tar.gz

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
for file in SHA256SUMS "$archive"; do
  curl --fail --silent --show-error --location --retry 3 --output "$work/$file" "$release/$file" ||
    fail "cannot download $release/$file; has this version been released?"
done

expected=$(awk -v archive="$archive" '$2 == archive { print $1 }' "$work/SHA256SUMS")
[[ -n $expected ]] || fail "the release's SHA256SUMS does not list $archive"
# Small Linux images lack shasum, which is written in Perl, and older macOS lacks sha256sum.
if [[ $target == *-darwin ]]; then
  actual=$(shasum -a 256 <"$work/$archive")
else
  actual=$(sha256sum <"$work/$archive")
fi
[[ ${actual%% *} == "$expected" ]] ||
  fail "$archive has the checksum ${actual%% *}, but the release lists $expected"

tar -xzf "$work/$archive" -C "$work"
mkdir -p "$folder"
install -m 755 "$work/admitkit-$target/admitkit" "$folder/admitkit"
echo "Installed $("$folder/admitkit" --version) in $folder"
