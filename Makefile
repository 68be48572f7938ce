# `make help` lists the targets.

# Every build tag that hides code from a plain build, for lint and vet.
TAGS := cluster,compat,soak
# The examples and tools keep their dependencies in modules of their own.
NESTED := $(patsubst %/go.mod,%,$(wildcard */go.mod */*/go.mod))
MODULES := . $(NESTED)
FUZZTIME ?= 20s
SEEDS ?= 1-20000
FAULTS ?= 3000

.DEFAULT_GOAL := build
.PHONY: help build demo test test-norace test-modules test-arm64 test-cluster prterun test-compat test-protoactor apidiff soak soak-sim soak-cluster fuzz bench bench-checkpoint bench-recovery bench-scale lint lint-portable vet generate tidy dist clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-16s %s\n", $$1, $$2 }' Makefile

build: ## Build the commands into bin/
	go build -o bin/ ./cmd/...

demo: ## Run a job across real processes; ARGS="-n 64" passes flags
	go run ./cmd/demo $(ARGS)

test: ## Run the tests under the race detector
	go test -race -timeout 30m ./...

# The starvation tests run alone. If other processes take the core in the middle of a
# heartbeat, Go preempts it with a lock held, and no later one can pass.
test-norace: ## Run the tests on the code that ships; ARGS=-short leaves out the slow ones
	go test -skip '^TestStarvedProcess' $(ARGS) ./...
	go test -run '^TestStarvedProcess' $(ARGS) ./test/api

test-modules: ## Run the tests of the nested modules
	set -e; for m in $(NESTED); do go -C $$m test -race ./...; done

# This checks arm64's code, alignment and system calls, but not its memory model: on
# x86, qemu keeps the host's stronger order of loads and stores. Tests start their
# own processes through MUSTER_TEST_EMULATOR, so binfmt_misc is not needed.
ARM64_TEST := GOARCH=arm64 MUSTER_TEST_EMULATOR=qemu-aarch64 go test -exec qemu-aarch64

test-arm64: ## Run the tests of shared memory as arm64 code; needs qemu-user
	$(ARM64_TEST) $(wildcard ./internal/mesh ./internal/board ./internal/spin)
	$(ARM64_TEST) -run Shared ./test/api

test-cluster: bin/promtool ## Run real launchers and networks in namespaces; needs root
	PATH="$$PATH:$(CURDIR)/bin/conda/bin:$(CURDIR)/bin" go test -tags cluster -count 1 -timeout 20m ./test/cluster/...

# Debian 12 has it in the package of the server, which installing would start.
bin/promtool:
	mkdir -p bin/deb && cd bin/deb && { apt-get download promtool || apt-get download prometheus; }
	dpkg-deb -x bin/deb/*.deb bin/deb && mv bin/deb/usr/bin/promtool $@ && rm -r bin/deb

prterun: ## Fetch Open MPI 5, for test-cluster and bench-recovery; needs micromamba
	test -x bin/conda/bin/prterun || micromamba create -qy -p "$(CURDIR)/bin/conda" -c conda-forge openmpi=5

test-compat: ## Run jobs that mix this checkout with the first release; needs git history
	go test -tags compat -count 1 ./test/compat/...

test-protoactor: ## Build, and run the API tests, with a newer protoactor
	tools/newer-protoactor.sh $(MODULES)

apidiff: bin/apidiff ## Check that programs written for the first release still compile
	tools/apidiff.sh "$(CURDIR)/bin/apidiff"

bin/apidiff: tools/go.mod
	go -C tools build -o ../$@ golang.org/x/exp/cmd/apidiff

soak: soak-sim soak-cluster ## Run the next two, and then kills and pauses on one host
	go test -tags soak -count 1 -timeout 2h -v ./test/soak/...

soak-sim: ## Simulate faults for each of SEEDS, on all cores
	tools/soak-sim.sh $(SEEDS)

soak-cluster: ## Inflict FAULTS on real processes on three hosts; needs root. ARGS="-parallel 4" runs more jobs at once
	go test -C test/cluster -tags cluster -timeout 6h -run Soak -soak.faults $(FAULTS) $(ARGS)

fuzz: ## Run every fuzz target for FUZZTIME
	set -e; for file in $$(grep -rl --include '*_test.go' '^func Fuzz' .); do \
		for target in $$(sed -n 's/^func \(Fuzz[A-Za-z0-9_]*\).*/\1/p' $$file); do \
			go -C $$(dirname $$file) test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME); \
		done; \
	done

# Benchmarks get a network with only loopback, since MPI and Gloo would pick a
# real interface. The user namespace makes that possible without root.
ISOLATED := unshare --net --map-root-user sh -c 'ip link set lo up && exec "$$@"' --

bench: bin/mpi-driver bin/gloo-driver ## Compare with Open MPI and Gloo; ARGS=-h lists the flags. Without ARGS, the next two follow
	go build -o bin/ ./cmd/muster ./bench/compare
	$(ISOLATED) bin/compare $(ARGS)
ifndef ARGS
	$(MAKE) bench-checkpoint
	$(MAKE) bench-recovery
endif

bench-checkpoint: ## Measure Save and Restore; ARGS=-h lists the flags
	go build -o bin/ ./bench/checkpoint
	$(ISOLATED) bin/checkpoint $(ARGS)

bench-recovery: $(if $(wildcard bin/conda/bin/mpirun),bin/ulfm-driver) ## Measure shrinking and spares; ARGS=-h lists the flags
	go build -o bin/ ./bench/recovery
	$(ISOLATED) bin/recovery $(ARGS)

bench-scale: ## Run up to 65,536 ranks; ARGS=-h lists the flags
	go build -o bin/ ./cmd/muster ./bench/scale
	$(ISOLATED) bin/scale $(ARGS)

bin/mpi-driver: bench/drivers/mpi.cc bench/drivers/method.h
	@mkdir -p bin
	mpicxx.openmpi -std=c++17 -O2 -Wall -DOMPI_SKIP_MPICXX -o $@ $<

bin/ulfm-driver: bench/drivers/ulfm.c
	$(CC) -O2 -Wall -Ibin/conda/include -o $@ $< -Lbin/conda/lib -Wl,-rpath,"$(CURDIR)/bin/conda/lib" -lmpi

bin/gloo-driver: bench/drivers/gloo.cc bench/drivers/method.h
	@mkdir -p bin
	$(CXX) -std=c++17 -O2 -Wall -o $@ $< -lgloo -pthread

lint: bin/golangci-lint ## Lint all code; PKGS=./actors/... narrows it
ifdef PKGS
	bin/golangci-lint run --build-tags $(TAGS) $(PKGS)
else
	set -e; for m in $(MODULES); do (cd $$m && "$(CURDIR)/bin/golangci-lint" run --build-tags $(TAGS) ./...); done
endif

lint-portable: bin/golangci-lint ## Lint the files that lint's system and tags leave out
	GOOS=darwin bin/golangci-lint run --build-tags race ./...

bin/golangci-lint: tools/go.mod
	go -C tools build -o ../$@ github.com/golangci/golangci-lint/v2/cmd/golangci-lint

vet: ## Vet all code
	set -e; for m in $(MODULES); do go -C $$m vet -tags $(TAGS) ./...; done

generate: ## Turn the .proto files into Go
	go -C tools build -o ../bin/protogen ./protogen
	bin/protogen $(wildcard internal/wire/*.proto examples/*/*.proto)

tidy: ## Tidy every go.mod; ARGS=-diff only checks
	set -e; for m in $(MODULES); do go -C $$m mod tidy $(ARGS); done

dist: ## Build static archives for Linux and macOS
	tools/dist.sh

clean: ## Remove what the other targets built
	rm -rf bin dist
