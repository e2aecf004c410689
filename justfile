cluster := "admitkit"

# Lists the recipes.
default:
    @just --list

# Runs every scenario on local, k3s or kind. Further arguments go to `admitkit test`.
[positional-arguments]
test-e2e backend="local" *arguments:
    cargo e2e --backend "$@"

# Runs every test that needs no Docker.
test:
    cargo test --workspace

# Runs the tests that need a Docker engine but no image registry.
test-containers:
    tests/containers.sh

# Builds the packages, and installs them as users and the action would.
test-packages: dist
    tests/packages.sh

# Runs every scenario on the webhook that `kind-up` has deployed.
[positional-arguments]
test-deployed *arguments:
    cargo e2e --config tests/deployed.yaml --cluster {{ quote(cluster) }} "$@"

# Measures speed against the baselines. `just bench --help` shows how to add Go peers.
[positional-arguments]
bench *arguments:
    cargo build --release --bins
    cargo bench --workspace --bench peers -- "$@"

# Checks formatting and lints, and the library without its optional parts.
lint:
    cargo fmt --all --check
    cargo clippy --workspace --all-targets --locked -- --deny warnings
    cargo check --package admitkit --no-default-features --features k8s-openapi/earliest --locked

# Writes the files that come from the code.
generate:
    cargo build --quiet --bins
    target/debug/admitkit-webhook manifests crds > webhook/crds.yaml
    target/debug/admitkit-webhook manifests rbac > webhook/deploy/rbac.yaml
    target/debug/admitkit-webhook manifests registrations > webhook/deploy/registrations.yaml
    target/debug/admitkit reference > docs/cli.md
    target/debug/admitkit reference checks > docs/checks.md
    target/debug/admitkit schema config > docs/schemas/config.json
    target/debug/admitkit schema scenario > docs/schemas/scenario.json

# Writes this machine's archive and wheel to dist/, with their checksums.
dist:
    harness/package/build.sh

# Makes a developer cluster, with the webhook built, loaded and deployed.
kind-up:
    kind get clusters | grep -qxF {{ quote(cluster) }} || kind create cluster --name {{ quote(cluster) }} --config kind-config.yaml
    docker build --file webhook/Dockerfile --tag admitkit-webhook:0.1.0 .
    kind load docker-image admitkit-webhook:0.1.0 --name {{ quote(cluster) }}
    webhook/kind/deploy.sh {{ quote(cluster) }}

# Deletes the developer cluster.
kind-down:
    kind delete cluster --name {{ quote(cluster) }}
