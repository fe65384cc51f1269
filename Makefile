# Run `make help` for the targets.

VERSION ?= $(or $(patsubst v%,%,$(shell git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null)),0.0.0-dev)
PREFIX  ?= /usr/local
TOOLS   ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/bulkhead/tools

GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT ?= $(TOOLS)/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint

# The same flags everywhere, so that all targets share one build cache.
export CGO_ENABLED := 0
export GOFLAGS := $(sort $(shell go env GOFLAGS) -trimpath)

MODULE   := github.com/bulkhead-sandbox/bulkhead
COMMANDS := ./agent/cmd/bulkhead-agent ./supervisor/cmd/bulkhead-supervisor ./supervisor/cmd/bulkhead
LDFLAGS  := -s -w -X $(MODULE)/internal/version.stamp=$(VERSION)
SCENARIOS = go test -count=1 $(TESTFLAGS)

.PHONY: build test unit e2e lint e2e-k8s bench soak clean help

build: ## Build the three static programs into bin/
	go build -ldflags '$(LDFLAGS)' -o bin/ $(COMMANDS)

test: unit e2e ## Run the unit tests and the scenarios

unit: ## Run the unit tests under the race detector
	CGO_ENABLED=1 go test -race $(TESTFLAGS) $$(go list ./... | grep -Ev '/e2e(/(k8s|vm|bench|soak)(/.*)?)?$$')

e2e: ## Run the scenarios on real containers (TESTFLAGS='-run NAME -v' picks some)
	$(SCENARIOS) -timeout 20m -parallel 6 ./e2e

lint: $(GOLANGCI_LINT) ## Check formatting, and run go vet and golangci-lint
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "run gofmt -w on:" $$unformatted; exit 1; }
	go vet ./...
	$(GOLANGCI_LINT) run

e2e-k8s: ## Run the Kubernetes scenarios on a real kubelet
	$(SCENARIOS) -v -timeout 30m ./e2e/k8s

bench: ## Measure speed and size against their baselines
	$(SCENARIOS) -v -timeout 60m ./e2e/bench

soak: ## Run mixed work under random faults for ten minutes
	$(SCENARIOS) -v -timeout 30m ./e2e/soak

clean: ## Remove bin/ and dist/
	rm -rf bin dist

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "%-9s %s\n", $$1, $$2 }' Makefile

$(TOOLS)/golangci-lint-%/golangci-lint:
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$*
