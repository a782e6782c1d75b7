#!/usr/bin/env bash
# Regenerates everything that follows from the types in pkg/apis.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
root=$(pwd -P)
module=$(go list -m)
apis=("$module/pkg/apis/apps/v1alpha1" "$module/pkg/apis/ops/v1alpha1")
out=pkg/generated

if ! command -v protoc >/dev/null; then
  echo "protoc is missing: install it, for example from Debian's protobuf-compiler" >&2
  exit 1
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
bin=${XDG_CACHE_HOME:-$HOME/.cache}/vworkspace/codegen
GOBIN=$bin go -C hack/tools/codegen install tool
export PATH=$bin:$PATH
header=(--go-header-file /dev/null)

rm -rf "$out"
deepcopy-gen "${header[@]}" --output-file zz_generated.deepcopy.go "${apis[@]}"
defaulter-gen "${header[@]}" --output-file zz_generated.defaults.go "${apis[@]}"

# protoc finds imports by their Go path, so it needs a tree shaped like a GOPATH.
mkdir -p "$work/k8s.io" "$(dirname "$work/$module")"
ln -s "$root" "$work/$module"
go mod download k8s.io/apimachinery
ln -s "$(go list -m -f '{{.Dir}}' k8s.io/apimachinery)" "$work/k8s.io/apimachinery"
mkdir -p "$work/github.com/gogo"
ln -s "$(go -C hack/tools/codegen list -m -f '{{.Dir}}' github.com/gogo/protobuf)" "$work/github.com/gogo/protobuf"
machinery=-k8s.io/apimachinery/pkg
go-to-protobuf "${header[@]}" --output-dir "$work" \
  --proto-import "$work" --proto-import "$work/github.com/gogo/protobuf/protobuf" \
  --apimachinery-packages "$machinery/runtime/schema,$machinery/runtime,$machinery/apis/meta/v1,$machinery/api/resource" \
  --packages "${apis[0]},${apis[1]}"

upstream=(k8s.io/apimachinery/pkg/{api/resource,apis/meta/v1,runtime,version})
openapi-gen "${header[@]}" --output-dir "$out/openapi" --output-pkg "$module/$out/openapi" \
  --output-file zz_generated.openapi.go --output-model-name-file zz_generated.model_name.go \
  --report-filename "$work/violations" "${upstream[@]/#/--readonly-pkg=}" "${upstream[@]}" "${apis[@]}"

go run ./hack/models >"$work/models.json"
applyconfiguration-gen "${header[@]}" --output-dir "$out/applyconfiguration" \
  --output-pkg "$module/$out/applyconfiguration" --openapi-schema "$work/models.json" "${apis[@]}"
client-gen "${header[@]}" --output-dir "$out/clientset" --output-pkg "$module/$out/clientset" \
  --clientset-name versioned --apply-configuration-package "$module/$out/applyconfiguration" \
  --prefers-protobuf --input-base "$module/pkg/apis" --input apps/v1alpha1 --input ops/v1alpha1
lister-gen "${header[@]}" --output-dir "$out/listers" --output-pkg "$module/$out/listers" "${apis[@]}"
informer-gen "${header[@]}" --output-dir "$out/informers" --output-pkg "$module/$out/informers" \
  --versioned-clientset-package "$module/$out/clientset/versioned" \
  --listers-package "$module/$out/listers" "${apis[@]}"

go run ./hack/reference >docs/reference.md
