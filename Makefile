# Run `make help` for the targets.

VERSION ?= $(or $(patsubst v%,%,$(shell git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null)),0.0.0-dev)
PREFIX  ?= /usr/local
ARCHES  ?= amd64 arm64
CLIENTS ?= darwin-arm64 darwin-amd64 windows-amd64
DIST    ?= dist
TOOLS   ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/bulkhead/tools

GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT ?= $(TOOLS)/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint
NFPM_VERSION := v2.48.0
NFPM ?= $(TOOLS)/nfpm-$(NFPM_VERSION)/nfpm
# A change to the script makes a new environment. PYTHON=PATH uses one that you have.
PYTHON_ENV := $(TOOLS)/python-$(firstword $(shell cksum proto/python/tools/environment.sh))
PYTHON ?= $(PYTHON_ENV)/bin/python
WHEEL_VERSION = $(shell sed -n 's/^version = "\(.*\)"/\1/p' proto/python/pyproject.toml)
PYTHON_READY = $(if $(filter $(PYTHON_ENV)/%,$(PYTHON)),$(PYTHON_ENV)/.complete)

# The same flags everywhere, so that all targets share one build cache.
export CGO_ENABLED := 0
export GOFLAGS := $(sort $(shell go env GOFLAGS) -trimpath)

MODULE   := github.com/bulkhead-sandbox/bulkhead
COMMANDS := ./agent/cmd/bulkhead-agent ./supervisor/cmd/bulkhead-supervisor ./supervisor/cmd/bulkhead
LDFLAGS  := -s -w -X $(MODULE)/internal/version.stamp=$(VERSION)
PACKAGING := supervisor/packaging
CRASHES ?= 10000
SEED    ?= 0
# Tests skip go vet, which `make lint` runs in full.
SCENARIOS = go test -vet=off -count=1 $(TESTFLAGS)
# The race detector needs a build of its own, which is much of a first `make test`. That build drops
# debugger data, and does not optimize the Kubernetes client, which is large and hardly runs.
# SQLite's translated C is not instrumented: it works outside Go's heap, where the detector does not look.
RACE_BUILD := -race -gcflags=all=-dwarf=false -gcflags='k8s.io/...=-dwarf=false -N -l' \
	$(foreach package,sqlite/lib libc/...,-gcflags='modernc.org/$(package)=-dwarf=false -race=false -d=checkptr=0')

.PHONY: build demo test test-without-engine test-with-engine unit e2e python e2e-race sim generate lint lint-python images manuals install dist python-dist python-path e2e-dist e2e-hosts e2e-vm e2e-k8s bench soak clean help

build: ## Build the three static programs into bin/
	go build -ldflags '$(LDFLAGS)' -o bin/ $(COMMANDS)

demo: ## Patch a repository, run out of memory, and follow the hint (BIN=DIR uses the programs there)
	@BULKHEAD_TEST_BIN='$(BIN)' go run ./e2e/demo

# The scenarios often wait for a download or a container, so the other tests use that time.
test: ## Run the unit tests, the scenarios, the Python tests and a short simulation
	$(MAKE) -j2 test-without-engine test-with-engine

test-without-engine: unit
	$(MAKE) sim CRASHES=100 SEED=1

test-with-engine: e2e
	$(MAKE) python

# GOGC has the compiler and the linker spend less of their time on garbage.
unit: ## Run the unit tests under the race detector
	CGO_ENABLED=1 GOGC=400 go test -vet=off $(RACE_BUILD) -timeout 20m $(TESTFLAGS) $$(go list ./... | grep -Ev '/e2e(/(contract|report|dist|hosts|vm|k8s|bench|soak)(/.*)?)?$$')

e2e: ## Run the scenarios on real containers (TESTFLAGS='-run NAME -v' picks some)
	$(SCENARIOS) -timeout 40m -parallel 6 ./e2e ./e2e/contract ./e2e/report

python: $(PYTHON_READY) ## Run the Python tests on a real supervisor (PYTESTFLAGS='-k NAME' picks some)
	go run ./e2e/python $(PYTHON) -m pytest --numprocesses 4 --dist worksteal $(PYTESTFLAGS)

e2e-race: ## Run the scenarios with a supervisor that is built with -race, and fail on any report
	BULKHEAD_TEST_RACE=1 $(SCENARIOS) -timeout 60m -parallel 4 ./e2e

sim: ## Simulate 10,000 crashes of the supervisor, from a random seed (CRASHES=N and SEED=N change that)
	$(SCENARIOS) ./supervisor/internal/sim -v -timeout 0 -run TestSimulation -crashes $(CRASHES) -seed $(SEED)

generate: $(PYTHON_READY) ## Rewrite openapi.yaml and the generated Python modules
	go generate ./internal/openapi
	$(PYTHON) proto/python/tools/generate.py

lint-python: $(PYTHON_READY)
	cd proto/python && $(PYTHON) -m ruff format --check $(CURDIR) && $(PYTHON) -m ruff check $(CURDIR) && $(PYTHON) -m mypy --strict

lint: $(GOLANGCI_LINT) lint-python ## Check formatting, and run go vet, golangci-lint, ruff and mypy
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "run gofmt -w on:" $$unformatted; exit 1; }
	go vet ./...
	$(GOLANGCI_LINT) run

images: build ## Build the agent, supervisor, Debian and Python images
	BULKHEAD_TEST_BIN=bin go run ./e2e/images -version '$(VERSION)'

manuals: build
	rm -rf .build/share && mkdir -p .build/share
	go run ./supervisor/internal/client/cli/manpages .build/share/man1
	gzip -9n .build/share/man1/*.1
	for shell in bash zsh fish; do bin/bulkhead completion $$shell > .build/share/bulkhead.$$shell || exit; done

install: manuals ## Install under PREFIX, with the systemd unit
	$(PACKAGING)/install.sh bin '$(PREFIX)' '$(DESTDIR)$(PREFIX)'

python-dist: $(PYTHON_READY)
	$(PYTHON) -m build --no-isolation --outdir $(DIST) proto/python

dist: $(ARCHES:%=dist-%) $(CLIENTS:%=client-%) python-dist ## Write the Linux and Python packages, the CLI for macOS and Windows, and their checksums to dist/
	cd $(DIST) && ls bulkhead[-_]$(firstword $(subst -, ,$(VERSION)))* bulkhead-$(WHEEL_VERSION)[-.]* | uniq | xargs sha256sum > SHA256SUMS

dist-%: STAGE = .build/linux-$*
dist-%: NAME = bulkhead-$(VERSION)-linux-$*
dist-%: manuals $(NFPM)
	GOOS=linux GOARCH=$* go build -ldflags '$(LDFLAGS)' -o $(STAGE)/ $(COMMANDS)
	rm -rf $(STAGE)/usr $(STAGE)/bulkhead-*-linux-* && mkdir -p $(DIST)
	$(PACKAGING)/install.sh $(STAGE) /usr/local $(STAGE)/$(NAME)
	tar -C $(STAGE) --sort=name --owner=0 --group=0 --numeric-owner -czf $(DIST)/$(NAME).tar.gz $(NAME)
	$(PACKAGING)/install.sh $(STAGE) /usr $(STAGE)/usr
	for format in deb rpm; do \
		ARCH=$* VERSION='$(VERSION)' STAGE=$(STAGE) $(NFPM) package -f $(PACKAGING)/nfpm.yaml -p $$format -t $(DIST) || exit; \
	done

# The supervisor runs only on Linux, so other systems get the CLI alone.
client-%: NAME = bulkhead-$(VERSION)-$*
client-%:
	rm -rf .build/$* && mkdir -p .build/$*/$(NAME) $(DIST) && cp LICENSE .build/$*/$(NAME)
	GOOS=$(word 1,$(subst -, ,$*)) GOARCH=$(word 2,$(subst -, ,$*)) go build -ldflags '$(LDFLAGS)' -o .build/$*/$(NAME)/ ./supervisor/cmd/bulkhead
	tar -C .build/$* --sort=name --owner=0 --group=0 --numeric-owner -czf $(DIST)/$(NAME).tar.gz $(NAME)

python-path: $(PYTHON_READY)
	@echo $(PYTHON)

e2e-dist: ## Run the demo from the unpacked .deb, make install and go install
	$(SCENARIOS) -v -timeout 60m ./e2e/dist

e2e-hosts: ## Run the scenarios on Podman, gVisor and newer Dockers, each in a throwaway host
	$(SCENARIOS) -v -timeout 120m -parallel 2 ./e2e/hosts

e2e-vm: ## In QEMU guests: cut the service's power, run engines with user namespaces, and a Kubernetes node with cgroup v2
	$(SCENARIOS) -v -timeout 180m ./e2e/vm
	$(SCENARIOS) -v -timeout 90m -run TestCgroupV2 ./e2e/k8s

e2e-k8s: ## Run the Kubernetes scenarios on a real kubelet
	$(SCENARIOS) -v -timeout 30m -skip TestCgroupV2 ./e2e/k8s

bench: $(PYTHON_READY) ## Measure speed and size against their baselines (PEER=http://HOST:PORT adds a rocklet or SWE-ReX server)
	$(SCENARIOS) -timeout 60m -bench 'Bulkhead/($(PART))' -benchtime 1x ./e2e/bench -python '$(PYTHON)' -peer '$(PEER)' -peer-token '$(PEER_TOKEN)'
	$(SCENARIOS) -timeout 30m -run '^$$' -bench 'Bulkhead/($(PART))' -benchtime 1x ./supervisor/internal/sim

soak: ## Run mixed work under random faults for ten minutes
	$(SCENARIOS) -v -timeout 30m ./e2e/soak

clean: ## Remove what was built
	rm -rf bin dist .build

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "%-9s %s\n", $$1, $$2 }' Makefile

$(PYTHON_ENV)/.complete:
	proto/python/tools/environment.sh $(@D)

$(TOOLS)/golangci-lint-%/golangci-lint:
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$*

$(TOOLS)/nfpm-%/nfpm:
	GOBIN=$(@D) go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$*

.PRECIOUS: $(TOOLS)/nfpm-%/nfpm
