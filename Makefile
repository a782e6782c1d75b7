RUN_DIR ?= .run
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)

# Recipes read these from the environment, so that neither make nor the shell interprets them.
override RUN_DIR := $(value RUN_DIR)
export RUN_DIR WITHOUT NODE

export CGO_ENABLED := 0
# make lint runs go vet, which go test would otherwise repeat.
export GOFLAGS := $(filter-out -trimpath -vet=off,$(shell go env GOFLAGS)) -trimpath -vet=off

# Some stand-ins are modules of their own. TAGS lists every build tag in the tree.
TEST_MODULES := $(dir $(wildcard test/*/go.mod))
TAGS := e2e
UNIT_PACKAGES = $$(go list ./... | grep -v -e /test/integration -e /test/soak -e /test/fleet)

.PHONY: help run test test-unit test-integration build generate verify lint

help: ## List the targets.
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "%-18s%s\n", $$1, $$2 }' $(MAKEFILE_LIST)

run: ## Run a local cluster in the foreground, with its state in RUN_DIR. NODE=1 adds a node.
	@echo "Building the launcher; the first time, this takes a few minutes"
	@go build -o bin/local/localcluster ./test/cmd/localcluster
	@exec bin/local/localcluster --under-make --dir "$$RUN_DIR" --without "$$WITHOUT" --node="$${NODE:-0}"

test: test-unit test-integration test-soak ## Run the unit tests, the integration tests and the short forms of the soak tests.

test-unit: ## Run the tests that need no cluster.
	go test $(UNIT_PACKAGES)
	set -e; for module in $(TEST_MODULES); do go -C $$module test ./...; done

# The programs are built first, so that the tests' time limit needn't allow for that.
test-integration: ## Run the tests against a local cluster.
	go run ./test/cmd/fetch cluster
	go test -count=1 -timeout=40m -parallel=8 ./test/integration/...

.PHONY: test-fleet
export TENANTS
test-fleet: ## Roll out, update and back up TENANTS tenants (200) through Flux, under crashes. Needs no node.
	go run ./test/cmd/fetch cluster
	go test -count=1 -timeout=60m -v ./test/fleet -tenants "$${TENANTS:-200}"

.PHONY: test-soak soak soak-node test-race test-race-short
test-soak: ## Inject each kind of fault once, fill and damage the store, and churn briefly.
	go run ./test/cmd/fetch cluster
	go test -count=1 -timeout=30m -parallel=3 ./test/soak

export SEED FAULTS CHURN
soak: ## Run the long forms: FAULTS faults (200) from SEED (1), churn for CHURN (1h), then fuzz.
	go run ./test/cmd/fetch cluster
	go test -count=1 -timeout=6h -parallel=3 -v ./test/soak -seed "$${SEED:-1}" -faults "$${FAULTS:-200}" -churn "$${CHURN:-1h}"
	$(MAKE) fuzz

soak-node: ## Back up, restore and upgrade on a real node, under FAULTS faults (200) from SEED (1). Needs Linux and root.
	go run ./test/cmd/fetch node
	go run ./test/cmd/fetch cluster
	go test -tags e2e -count=1 -timeout=6h -v -run '^TestNodeFaults$$' ./test/soak -seed "$${SEED:-1}" -faults "$${FAULTS:-200}"

# The detector needs every package compiled again, which is a third quicker without optimization.
test-race-short: ## Run the unit tests of the packages that share the most state under the race detector.
	CGO_ENABLED=1 go test -race -gcflags='all=-N -l -dwarf=false' -gcflags=std= \
		./internal/controller/apiwatch ./internal/controller/eventqueue ./internal/controller/restorepoint ./internal/controller/wakeup \
		./internal/input/fairlock ./internal/server/screening ./internal/server/store ./internal/steps/... ./pkg/controllers/...

test-race: ## Run the unit tests, and the short fault test, under the race detector. Needs a C compiler.
	CGO_ENABLED=1 go test -race -timeout=30m $(UNIT_PACKAGES)
	CGO_ENABLED=1 go build -race -o bin/race/ ./cmd/apiserver ./cmd/controller
	go run ./test/cmd/fetch cluster
	go test -count=1 -timeout=40m -parallel=1 -run 'TestFaults|TestStorage' ./test/soak -programs "$$PWD/bin/race"

.PHONY: e2e e2e-short
e2e: ## Run the tests against a real node and the engines. Needs Linux and root.
	go run ./test/cmd/fetch node
	go run ./test/cmd/fetch cluster
	go test -tags e2e -count=1 -timeout=90m -parallel=8 ./test/e2e/...

# The names in short.txt as a pattern for -run: ^TestA$|^TestB$/^subtest$.
E2E_SHORT = $$(awk '/^[^\#]/ { gsub("/", "$$/^", $$2); print "^" $$2 "$$" }' test/e2e/short.txt | paste -sd '|')
e2e-short: ## Run one end-to-end test of each engine, and one installation. Needs Linux and root.
	go run ./test/cmd/fetch node
	go run ./test/cmd/fetch cluster
	go test -tags e2e -count=1 -timeout=20m -parallel=8 -run "$(E2E_SHORT)" ./test/e2e

.PHONY: e2e-promise bench-downtime
e2e-promise: ## Back up and restore the awkward chart's releases by every method, and compare the files. Needs Linux and root.
	go run ./test/cmd/fetch node
	go run ./test/cmd/fetch cluster
	TEST_PROMISE=1 go test -tags e2e -count=1 -timeout=45m -parallel=5 -run '^TestPromise$$' ./test/e2e

.PHONY: e2e-consistency
ROUNDS ?= 20
e2e-consistency: ## Back up a busy PostgreSQL and its files ROUNDS times in each mode, and check every restore. Needs Linux and root.
	go run ./test/cmd/fetch node
	go run ./test/cmd/fetch cluster
	NODE_ARGO=0 NODE_VELERO=0 NODE_VOLSYNC=0 TEST_CONSISTENCY_ROUNDS=$(ROUNDS) \
	  go test -tags e2e -count=1 -timeout=45m -parallel=3 -v -run '^TestConsistency$$' ./test/e2e

.PHONY: e2e-recovery
e2e-recovery: ## Lose a whole cluster, and recover ten tenants on a new one from Velero's bucket. Needs Linux and root.
	go run ./test/cmd/fetch node
	go run ./test/cmd/fetch cluster
	TEST_RECOVERY=1 NODE_ARGO=0 NODE_VOLSYNC=0 go test -tags e2e -count=1 -timeout=45m -v -run '^TestLostCluster$$' ./test/e2e

.PHONY: e2e-fleet
e2e-fleet: ## Roll out to ten tenants with Pods, and back them all up with a retention. Needs Linux and root.
	go run ./test/cmd/fetch node
	go run ./test/cmd/fetch cluster
	TEST_FLEET=1 NODE_ARGO=0 NODE_VOLSYNC=0 go test -tags e2e -count=1 -timeout=45m -v -run '^TestFleet$$' ./test/e2e

override TREE := $(value TREE)
export SIZES TREE
bench-downtime: ## Measure a restore's downtime with SIZES of data (10Mi 2Gi). TREE measures another source tree. Needs Linux and root.
	go run ./test/cmd/fetch node
	go run ./test/cmd/fetch cluster
	@set -e; if [ -n "$$TREE" ]; then \
		export TEST_TREE="$$(cd "$$TREE" && pwd)" TEST_TREE_PROGRAMS="$$PWD/bin/tree"; \
		go -C "$$TREE" build -o "$$TEST_TREE_PROGRAMS/" ./cmd/apiserver ./cmd/controller; \
	fi; \
	TEST_DOWNTIME_SIZES="$${SIZES:-10Mi 2Gi}" go test -tags e2e -count=1 -timeout=45m -v -run '^TestDowntime$$' ./test/e2e

.PHONY: bench
bench: ## Measure the server beside CRDs, and at scale, into RUN_DIR/bench.json. Needs Linux.
	go run ./test/cmd/fetch cluster
	go run ./test/bench -dir "$$RUN_DIR" $(BENCH_FLAGS)

.PHONY: fuzz
export FUZZTIME FUZZWORKERS
fuzz: ## Run each fuzz target for FUZZTIME (30s), on FUZZWORKERS processes (one a core).
	hack/fuzz.sh

build: ## Build the programs into bin/.
	go build -ldflags "-X $$(go list -m)/internal/base/version.version=$(VERSION)" -o bin/ ./cmd/...

.PHONY: dist
override DIST_DIR := $(value DIST_DIR)
export DIST_DIR PLATFORMS IMAGE VERSION
dist: ## Build a release into DIST_DIR: programs, image, chart, manifests. PLATFORMS=linux/amd64 builds one.
	go run ./hack/dist --dir "$$DIST_DIR" --version "$$VERSION" --platforms "$$PLATFORMS" --image "$$IMAGE"

generate: ## Regenerate the clients, OpenAPI and protobuf code. Needs protoc.
	hack/update-codegen.sh

verify: ## Fail if generated code is stale. Needs protoc.
	hack/verify-codegen.sh

.PHONY: record-surface record-store
record-surface: ## Add new names, fields, routes, flags and values to the compatibility baseline.
	RECORD_SURFACE=1 go test -count=1 -run '^TestSurface' ./test/surface ./cmd/... ./internal/cli/plugin ./test/integration/api

export STORE
record-store: ## Keep a store as this tree writes it, under the new name STORE.
	RECORD_STORE="$${STORE:?name the new store, as in STORE=002}" go test -count=1 -run '^TestSeedFillsAStore$$' ./test/integration/api

# The linter's cache names files by their full paths, so checkouts can't share one.
lint: export GOLANGCI_LINT_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/golangci-lint-$(firstword $(shell pwd | cksum))
lint: ## Run go vet and golangci-lint.
	@set -e; linter=$$(go run ./test/cmd/fetch golangci-lint); for module in . $(TEST_MODULES); do \
		echo "Linting $$module"; \
		(cd $$module && go vet -tags $(TAGS) ./... && "$$linter" run --build-tags $(TAGS)); \
	done
