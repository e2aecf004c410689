#!/usr/bin/env bash
# The tests that need a Docker engine but no image registry. Linux on x86-64, with kind and openssl on PATH.
# The images are stand-ins (tests/stand-in): nothing here is real k3s or a real kind node.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
cluster=stand-in-$$
clean_up() {
  jobs -p | xargs --no-run-if-empty kill 2>/dev/null || true
  docker ps --all --quiet --filter "label=stand-in=$cluster" | xargs --no-run-if-empty docker rm --force >/dev/null
  kind delete cluster --name "$cluster" 2>/dev/null
  rm -rf "$work"
}
trap clean_up EXIT
export KUBECONFIG=$work/kubeconfig CI=true
admitkit() { target/debug/admitkit "$@" | grep -v '^ *PASS'; }
step() { printf '\n== %s\n' "$*"; }
fail() { echo "FAILED: $*" >&2; exit 1; }
engine_state() { docker ps --all --quiet; docker volume ls --quiet; }
# within SECONDS COMMAND...
within() { local end=$((SECONDS + $1)); until "${@:2}"; do ((SECONDS < end)) || fail "${*:2}"; sleep 0.2; done; }
# exits CODE TEXT COMMAND...
exits() { local code=0; "${@:3}" >"$work/said" 2>&1 || code=$?; [[ $code == "$1" ]] && grep -F "$2" "$work/said" || fail "$(cat "$work/said")"; }

step "Building the images"
cargo build --quiet --bins
static() { cargo rustc --quiet --target-dir target/static --package "$1" --bin "$2" -- -C target-feature=+crt-static; }
static admitkit-webhook admitkit-webhook
static admitkit-stand-in stand-in
echo 'controllers: true' >"$work/admitkit.yaml"
PATH=$(target/debug/admitkit --config "$work/admitkit.yaml" exec printenv PATH)
cache=${ADMITKIT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/admitkit}/bin

mkdir -p "$work"/root/{bin,lib64,tmp}
cp "$cache"/etcd-*/etcd "$cache"/kubernetes-server-1.34.*/kube-* "$work/root/bin"
# They need no library, but name the loader.
cp /lib64/ld-linux-x86-64.so.2 "$work/root/lib64"
cp target/static/debug/stand-in "$work/root/bin/k3s"
for name in entrypoint cat; do ln "$work/root/bin/k3s" "$work/root/bin/$name"; done
tar -C "$work/root" -c . | docker import - admitkit-stand-in:base >/dev/null
image() { docker build --quiet --tag "$1" - >/dev/null 2>"$work/said" || fail "$(cat "$work/said")"; }
image admitkit-stand-in:k3s <<'END'
FROM admitkit-stand-in:base
VOLUME /var/lib/kubelet /var/lib/rancher/k3s /var/lib/cni /var/log
ENTRYPOINT ["/bin/k3s"]
CMD ["agent"]
END
image admitkit-stand-in:node <<'END'
FROM admitkit-stand-in:base
ENTRYPOINT ["/bin/entrypoint"]
END
# The Dockerfile's final stage, with an image of the first stage's name in its place.
tar -C target/static/debug -c admitkit-webhook | docker import - admitkit-webhook-build >/dev/null
sed -n '/^FROM scratch/,$p' webhook/Dockerfile | image admitkit-webhook:test

step "The suite on the k3s stand-in"
before=$(engine_state)
is_clean() { [[ $(engine_state) == "$before" ]]; }
k3s=(--backend k3s --image admitkit-stand-in:k3s)
admitkit test "${k3s[@]}"
is_clean || fail "the container or its volumes are still there"

step "Only loopback is published, and SIGKILL leaves nothing"
target/debug/admitkit exec "${k3s[@]}" -- sh -c "touch '$work/running'; sleep 600" </dev/null &
within 90 test -e "$work/running"
docker ps --filter ancestor=admitkit-stand-in:k3s --format '{{.Ports}}' | grep -Ex '127\.0\.0\.1:[0-9]+->6443/tcp'
kill -9 $!
within 30 is_clean

step "A server runs from its image, as another user than root, and SIGKILL leaves nothing"
cargo build --quiet --workspace --example gadget
mkdir -p "$work/gadget/root"
cp target/debug/examples/gadget "$work/gadget/root"
ldd target/debug/examples/gadget | grep -o '/[^ ]*' | xargs cp --dereference --parents --target-directory "$work/gadget/root"
tar -C "$work/gadget/root" -c . | docker import --change 'USER 65532' --change 'ENTRYPOINT ["/gadget"]' - admitkit-gadget:test >/dev/null
cp -r harness/examples/gadget/{deploy,snapshots,tests} "$work/gadget"
cat >"$work/gadget/admitkit.yaml" <<'END'
manifests: [deploy]
webhooks:
  - {from: Deployment/webhook, image: "admitkit-gadget:test", args: ["{port}", "{certDir}"]}
END
admitkit test --config "$work/gadget/admitkit.yaml"
is_clean || fail "the server's container is still there"
target/debug/admitkit exec --config "$work/gadget/admitkit.yaml" -- sh -c "touch '$work/serving'; sleep 600" </dev/null &
within 90 test -e "$work/serving"
docker top "$(docker ps --quiet --filter ancestor=admitkit-gadget:test)" -o uid,pid | grep -w 65532
kill -9 $!
within 30 is_clean

step "k3s makes no Pods, shows its log when it dies, and dials only tapAddress"
on_k3s() { echo "$1" >"$work/admitkit.yaml"; target/debug/admitkit --config "$work/admitkit.yaml" exec "${k3s[@]}" -- "${@:2}"; }
# Once a later namespace has its account, the controllers have been at work since the Deployment came.
on_k3s '{}' sh -ec 'kubectl create deployment a --image a; kubectl create namespace later
  kubectl wait --for create --namespace later serviceaccount/default; [ -z "$(kubectl get replicasets --output name)" ]'
exits 3 "unknown flag: --nonsense" on_k3s 'apiServerArgs: [--nonsense]' true
# The container's loopback is its own, so the tap is out of reach there.
injector=$PWD/harness/examples/injector
exits 3 "tapAddress" on_k3s "tapAddress: 127.0.0.1
manifests: '$injector/deploy'
webhooks: [{command: [sh, -c, 'sleep 600', '{port}']}]" true

step "The engine of a Docker context"
export DOCKER_CONFIG=$work/docker
docker context create absent --docker "host=unix://$work/absent.sock" >/dev/null 2>&1
exits 3 "absent.sock" env --unset DOCKER_HOST DOCKER_CONTEXT=absent target/debug/admitkit exec "${k3s[@]}" true
unset DOCKER_CONFIG

step "No engine, and no image"
exits 3 "start Docker or Podman" env DOCKER_HOST="unix://$work/none" target/debug/admitkit test "${k3s[@]}"
exits 3 "pull or load it" target/debug/admitkit test --backend k3s --image 127.0.0.1:1/none:1

step "The suite on a cluster made for the run, from the node stand-in"
# A real node needs systemd and a privileged container. So `create cluster` starts the stand-in with a node's name,
# labels and port, and every other command goes to the real kind.
docker network inspect kind >/dev/null 2>&1 || docker network create kind >/dev/null
mkdir "$work/bin"
cat >"$work/bin/kind" <<END
#!/usr/bin/env bash
[[ \$1 == create ]] || exec '$(command -v kind)' "\$@"
docker run --detach --name "\$4-control-plane" --hostname "\$4-control-plane" --network kind --publish 127.0.0.1::6443 \\
  --label "io.x-k8s.kind.cluster=\$4" --label io.x-k8s.kind.role=control-plane "\$6" >/dev/null || exit
for _ in {1..100}; do docker exec "\$4-control-plane" cat /etc/kubernetes/admin.conf >/dev/null 2>&1 && break; done
kind export kubeconfig --quiet --name "\$4"
END
# kind also asks for privileges to read a file from a node. The stand-in needs none, and not every engine grants them.
cat >"$work/bin/docker" <<END
#!/usr/bin/env bash
[[ "\$1 \$2" != "exec --privileged" ]] || set -- exec "\${@:3}"
exec '$(command -v docker)' "\$@"
END
chmod +x "$work"/bin/*
PATH=$work/bin:$PATH
admitkit test --backend kind --image admitkit-stand-in:node
is_clean || fail "the cluster is still there"

step "The suite on a borrowed cluster, twice at once"
kind create cluster --name "$cluster" --image admitkit-stand-in:node
within 60 kubectl get --raw /api/v1/namespaces/default/serviceaccounts/default >/dev/null 2>&1
admitkit test --backend kind --cluster "$cluster" &
admitkit test --backend existing --cluster "kind-$cluster"
wait $!
has_only_its_own() { [[ -z $(kubectl get namespaces,crds,clusterroles,clusterrolebindings --selector admitkit/made --output name) ]]; }
within 120 has_only_its_own

step "The suite on the webhook's own image, behind its Service"
# Does a kubelet's work: runs each new Pod as the Deployment describes it, and reports it ready.
kubelet() {
  local in=(--namespace admitkit-system) files=$work/pod pod ip
  within 60 kubectl "${in[@]}" get secret admitkit-webhook-tls >/dev/null 2>&1
  mkdir -p "$files"/{tls,account}
  for file in crt key; do
    kubectl "${in[@]}" get secret admitkit-webhook-tls --output "jsonpath={.data.tls\.$file}" | base64 -d >"$files/tls/tls.$file"
  done
  kubectl "${in[@]}" create token admitkit-webhook >"$files/account/token"
  printf admitkit-system >"$files/account/namespace"
  docker exec "$cluster-control-plane" cat /var/lib/rancher/k3s/ca.crt >"$files/account/ca.crt"
  chmod -R a+rX "$files"
  kubectl create --filename - >/dev/null <<<'{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node"}}'
  until [[ -e $work/deployed ]]; do
    for pod in $(kubectl "${in[@]}" get pods --field-selector status.phase=Pending --output 'jsonpath={.items[*].metadata.name}'); do
      docker run --detach --name "$cluster-$pod" --label "stand-in=$cluster" --network kind --read-only --cap-drop ALL \
        --env "KUBERNETES_SERVICE_HOST=$cluster-control-plane" --env KUBERNETES_SERVICE_PORT=6443 \
        --volume "$files/tls:/etc/admitkit-webhook/tls:ro" --volume "$files/account:/var/run/secrets/kubernetes.io/serviceaccount:ro" \
        admitkit-webhook:test --remove-finalizers >/dev/null
      ip=$(docker inspect --format '{{.NetworkSettings.Networks.kind.IPAddress}}' "$cluster-$pod")
      kubectl create --raw "/api/v1/namespaces/admitkit-system/pods/$pod/binding" --filename - >/dev/null 2>&1 \
        <<<"{\"metadata\": {\"name\": \"$pod\"}, \"target\": {\"name\": \"node\"}}" || continue
      kubectl "${in[@]}" patch pod "$pod" --subresource status --type merge >/dev/null \
        --patch "status: {phase: Running, podIP: $ip, podIPs: [{ip: $ip}], conditions: [{type: Ready, status: 'True'}]}" ||
        [[ -z $(kubectl "${in[@]}" get pod "$pod" --ignore-not-found --output name) ]]
    done
    sleep 0.2
  done
}
kubelet &
webhook/kind/deploy.sh "$cluster" | tail -n 1
touch "$work/deployed"
wait $!
admitkit test --config tests/deployed.yaml --cluster "$cluster"
step "All passed, on stand-ins"
