IMAGE ?= reselect:0.1.0
BUILDER ?= docker
# Most of a test's time is spent waiting for Kubernetes.
THREADS ?= 5
TOOL = cargo run --quiet --package stage --example

.PHONY: build test lint generate demo sandbox matrix faults bench test-node image

build:
	cargo build --release --locked --bin reselect

test:
	cargo test --workspace --locked -- --test-threads=$(THREADS)

lint:
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	shellcheck .ci/run tests/node/*.sh

# Rewrites crds/, the chart's copy of the CRD and config/install.yaml.
generate:
	RESELECT_REGENERATE=1 cargo test --workspace --test behaviour generated::

demo sandbox:
	cargo build --bin reselect
	$(TOOL) $@

# Automatic mode with every client, on the newest and the oldest supported Kubernetes.
matrix:
	RESELECT_FULL=1 cargo test --workspace --test behaviour automatic -- --test-threads=2
	RESELECT_FULL=1 RESELECT_K8S_VERSION=1.30.3 cargo test --workspace --test behaviour automatic -- --test-threads=2

faults:
	RESELECT_FULL=1 cargo test --workspace --test behaviour faults:: -- --test-threads=1 --nocapture

bench:
	cargo bench --bench floor

test-node:
	tests/node/run.sh

image:
	$(BUILDER) build --tag $(IMAGE) .
