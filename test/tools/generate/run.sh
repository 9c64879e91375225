#!/usr/bin/env bash
# Writes the deepcopy functions, the clientset and the CRDs from the types in pkg/apis.
set -euo pipefail

cd "$(dirname "$0")"
controller_gen=$(go tool -n controller-gen)
client_gen=$(go tool -n client-gen)

cd ../../..
module=$(go list -m)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"$controller_gen" object crd paths=./pkg/apis/syncer/v1alpha1 output:crd:dir="$scratch/crd"
"$client_gen" --go-header-file /dev/null --fake-clientset=false \
  --input-base "$module/pkg/apis" --input syncer/v1alpha1 \
  --clientset-name versioned --output-pkg "$module/pkg/client/clientset" --output-dir "$scratch/clientset"

# Nothing is replaced until both generators have succeeded.
cp "$scratch/crd/syncer.tekton.dev_spokes.yaml" config/300-spoke.yaml
cp "$scratch/crd/syncer.tekton.dev_runreports.yaml" config/300-runreport.yaml
rm -rf pkg/client/clientset
mkdir -p pkg/client
cp -R "$scratch/clientset" pkg/client/clientset
