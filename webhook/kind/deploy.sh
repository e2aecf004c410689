#!/usr/bin/env bash
# Deploys the webhook to a kind cluster that has its image, and waits for a verdict. Usage: deploy.sh CLUSTER
set -euo pipefail
cd "$(dirname "$0")"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
kind get kubeconfig --name "$1" >"$work/kubeconfig"
export KUBECONFIG=$work/kubeconfig
namespace=admitkit-system name=admitkit-webhook
apply() { kubectl apply --server-side --force-conflicts "$@"; }

apply --filename ../crds.yaml
kubectl wait --for=condition=Established --filename ../crds.yaml
apply --kustomize .

# A certificate that is there already stays, since running Pods would be slow to see a new one.
if ! kubectl --namespace $namespace get secret $name-tls >/dev/null 2>&1; then
  openssl req -x509 -newkey rsa:2048 -nodes -days 3650 -subj "/CN=$name" \
    -addext "subjectAltName=DNS:$name.$namespace.svc" -keyout "$work/tls.key" -out "$work/tls.crt" 2>/dev/null
  kubectl --namespace $namespace create secret tls $name-tls --cert "$work/tls.crt" --key "$work/tls.key"
fi

# The image's tag never changes, so Pods that are there already have to be told of a new one.
kubectl --namespace $namespace rollout restart deployment/$name
kubectl --namespace $namespace rollout status deployment/$name --timeout 180s

# Before a Pod is ready, the registrations would refuse every request for the five kinds.
bundle=$(kubectl --namespace $namespace get secret $name-tls --output 'jsonpath={.data.tls\.crt}')
awk -v bundle="$bundle" '{ print } $1 == "clientConfig:" { print "    caBundle: " bundle }' \
  ../deploy/registrations.yaml | apply --filename -

# A Subnet without a size is refused, once the Service leads to the Pods.
subnet='{"apiVersion": "ipam.metal.ironcore.dev/v1alpha1", "kind": "Subnet", "metadata": {"name": "probe"}, "spec": {}}'
deadline=$((SECONDS + 60))
until [[ ${answer:-} == *"cidr should be set explicitly"* ]]; do
  ((SECONDS < deadline)) || { echo "no verdict came through: $answer" >&2; exit 1; }
  answer=$(kubectl create --dry-run=server --filename - <<<"$subnet" 2>&1) || true
done
echo "The webhook answers. Use it with: kubectl --context kind-$1"
