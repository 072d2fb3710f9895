IMAGE ?= reselect:0.1.0
ENGINE ?= docker
# Much of a test's time is spent waiting for Kubernetes.
THREADS ?= 6
# Several control planes run at once, and with a thread for each core they waste time on spinning.
test faults matrix test-upgrade test-gitops: export GOMAXPROCS ?= $(shell echo $$((($$(nproc) + 1) / 2)))
PROFILE = test
faults matrix simulate: PROFILE = campaign
BEHAVIOUR = cargo test --workspace --locked --profile $(PROFILE) --test behaviour --
SIMULATOR = cargo test --locked --profile $(PROFILE) --lib -- --ignored --nocapture
TOOLS = target/debug/examples

.PHONY: build test lint generate tools demo sandbox matrix simulate faults bench test-upgrade test-gitops test-node dist test-install image

build:
	cargo build --release --locked --bin reselect

test:
	cargo test --workspace --locked -- --test-threads=$(THREADS)

lint:
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	shellcheck --external-sources .ci/run config/dist.sh examples/helm-with-reselect tests/*.sh tests/node/*.sh

# Rewrites crds/, the chart's files, config/install.yaml and what is generated in docs/reference.
generate:
	RESELECT_REGENERATE=1 $(BEHAVIOUR) generated::

tools:
	cargo build --workspace --locked --bins --examples

demo sandbox: tools
	@$(TOOLS)/$@ target/debug/reselect

# Automatic mode with every client, on the newest and the oldest supported Kubernetes.
matrix:
	RESELECT_FULL=1 $(BEHAVIOUR) automatic:: --skip faults:: --test-threads=2
	RESELECT_FULL=1 RESELECT_K8S_VERSION=1.30.3 $(BEHAVIOUR) automatic:: --skip faults:: --test-threads=2

# DURATION=<seconds> or RUNS=<n> says how long, FIRST_SEED=<n> where to begin, and SEED=<n> tells that one story write by write.
# ONLY=<word> plays just the stories that have that word.
simulate:
	$(SIMULATOR) simulator::campaign

faults:
	$(SIMULATOR) simulator::sabotage simulator::sweeps
	RUNS=3000 $(SIMULATOR) simulator::campaign
	$(BEHAVIOUR) memory:: --ignored --nocapture
	RESELECT_SAMPLES=2 $(BEHAVIOUR) faults:: cases:: claims:: shards:: stalls:: --test-threads=$(THREADS) --nocapture
	RESELECT_FLAKY=1 $(BEHAVIOUR) --skip many_shards --skip faults:: --skip claims:: --skip stalls:: --skip automatic:: --skip cases:: --test-threads=$(THREADS)

# ONLY=<word> picks the benchmarks whose name has that word, and RUNS=<n> says how often each runs.
bench: build tools
	$(TOOLS)/bench target/release/reselect $(ONLY)

# FROM=<path> is the binary of an earlier release, and COMMIT has its chart.
COMMIT ?= 8f41b14
test-upgrade:
	RESELECT_FULL=1 RESELECT_EARLIER="$(FROM)" RESELECT_EARLIER_COMMIT="$(COMMIT)" $(BEHAVIOUR) chart:: faults::upgrade:: --ignored --nocapture

# RESELECT_GITOPS=<folder> has the programs. The first line fetches what the sandbox needs, as the second has only loopback.
test-gitops:
	$(BEHAVIOUR) --exact helm::upgrades::plan_reads_helms_dry_runs_and_a_kustomization
	unshare --net --map-root-user sh -c 'ip link set lo up && $(BEHAVIOUR) controllers::$(ONLY) --ignored --test-threads=3'

test-node: tools
	tests/node/run.sh

# BASE_URL is where the files will be published, for the krew manifest.
dist:
	config/dist.sh $(BASE_URL)

test-install: tools dist
	tests/install.sh

image:
	$(ENGINE) build --tag $(IMAGE) .
