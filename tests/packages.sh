#!/usr/bin/env bash
# Installs what `just dist` wrote, as a user without Rust and as the action would.
#
# Usage: packages.sh [DIST-FOLDER]
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
dist=$(cd "${1:-$root/dist}" && pwd)
version=$("$root/harness/package/version.sh")
work=$(mktemp -d)
trap 'kill "${server:-}" 2>/dev/null; rm -rf "$work"' EXIT

# Fails unless the command does, and with this text.
refuses() {
  local output
  if output=$("${@:2}" 2>&1) || [[ $output != *"$1"* ]]; then
    echo "expected a failure with \"$1\", but got: $output" >&2
    exit 1
  fi
}

echo "The wheel"
python3 -m venv "$work/venv"
"$work/venv/bin/pip" install --quiet --disable-pip-version-check --no-index "$dist"/*.whl
[[ $(env -i "$work/venv/bin/admitkit" --version) == "admitkit $version" ]]

echo "The action, against a release on loopback"
release=$work/site/owner/repository/releases/download/v$version
mkdir -p "$release"
cp "$dist"/* "$release"
exec {announcement}< <(exec python3 -u -m http.server --bind 127.0.0.1 --directory "$work/site" 0 2>/dev/null)
server=$!
read -r -u "$announcement" _ _ _ _ _ port _

# The script is the action's only block of text.
sed -n '/^      run: |$/,/^    [#-]/ s/^        //p' "$root/action.yml" >"$work/action.sh"
action() {
  env -i PATH=/usr/bin:/bin HOME="$work" VERSION="$1" REPOSITORY=owner/repository \
    GITHUB_ACTION_PATH="$root" GITHUB_SERVER_URL="http://127.0.0.1:$port" GITHUB_JOB=test \
    GITHUB_PATH="$work/path" GITHUB_OUTPUT="$work/output" \
    RUNNER_TEMP="$work/runner" RUNNER_OS=Linux RUNNER_ARCH=X64 \
    bash -eo pipefail "$work/action.sh"
}
action ""
[[ $("$(<"$work/path")/admitkit" --version) == "admitkit $version" ]]
grep -qxF "version=$version" "$work/output"
tar -tzf "$release"/*.tar.gz | grep -c '/completions/.' | grep -qx 3

echo "Releases that must not be installed"
rm -r "$work/runner"
refuses "has this version been released?" action 99.0.0
refuses "version must name a release" action ../../other
archives=("$release"/*.tar.gz)
echo altered >>"${archives[0]}"
refuses "but the release lists" action "v$version"
: >"$release/SHA256SUMS"
refuses "does not list" action ""
[[ ! -e $work/runner ]]
echo "All passed"
