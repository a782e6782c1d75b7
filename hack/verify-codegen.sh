#!/usr/bin/env bash
# Fails if generated code is stale. It generates into a copy, and leaves the tree alone.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -R go.mod go.sum docs hack internal pkg "$copy"
"$copy/hack/update-codegen.sh"
if ! diff -ru pkg "$copy/pkg" || ! diff -u docs/reference.md "$copy/docs/reference.md"; then
  echo "generated code is stale: run make generate" >&2
  exit 1
fi
echo "generated code is current"
