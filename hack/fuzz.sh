#!/usr/bin/env bash
# Runs each fuzz target for FUZZTIME. A failing input is saved in its package's testdata, where make test finds it.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
corpus=$(go env GOCACHE)/fuzz/$(go list -m)
status=0

for package in $(grep -rl --include '*_test.go' '^func Fuzz' internal pkg | xargs dirname | sort -u); do
  # go test -fuzz would compile all of Kubernetes again, instrumented. This instruments the one package.
  go test -c -gcflags=-d=libfuzzer -o "$work/test" "./$package"
  for target in $("$work/test" -test.list '^Fuzz'); do
    echo "=== $package $target"
    (cd "$package" && "$work/test" -test.run '^$' -test.fuzz "^$target\$" -test.fuzzcachedir "$corpus/$package" \
      -test.fuzztime "${FUZZTIME:-30s}" -test.fuzzminimizetime 100x -test.parallel "${FUZZWORKERS:-$(nproc)}") || status=1
  done
done
exit "$status"
