.PHONY: run cluster build test test-slow sim soak fuzz compare release bench bench-worker dist check-dist fixtures

PYTHON := scripts/bench-worker tests/tools/csi_plugin.py
PYTHON_TESTS := tests/tools/python_nomad.py

# A development agent with an example job, until Ctrl-C.
run: build
	@scripts/run

# A protected cluster of three servers and two workers on loopback, until Ctrl-C.
cluster: build
	@scripts/cluster

build:
	scripts/setup build
	cargo build --locked -p drover

test:
	scripts/setup all
	scripts/check-ui
	target/tools/ruff check --no-cache $(PYTHON) $(PYTHON_TESTS)
	target/tools/ruff format --no-cache --check --line-length 100 $(PYTHON) $(PYTHON_TESTS)
	target/tools/mypy --strict --python-version 3.11 --cache-dir target/mypy \
		--python-executable target/tools/grpcio/bin/python $(PYTHON)
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	cargo build --workspace --locked
	cargo test --workspace --locked

# The tests that take minutes.
test-slow:
	scripts/setup test
	cargo build --workspace --locked
	cargo test --workspace --locked -- --ignored --skip soak::

# Five servers and two stock clients under faults, for 30 minutes. Needs root.
# `make soak MINUTES=5 SEED=1` chooses the length and the faults.
soak:
	scripts/setup test
	cargo build --workspace --locked
	SOAK_MINUTES=$(MINUTES) SOAK_SEED=$(SEED) \
		cargo test --workspace --locked --test suite -- --ignored --nocapture soak::

# Fuzzes each parser for a minute. `make fuzz ONLY="job filter" SECONDS_EACH=600` picks some.
fuzz:
	scripts/setup build
	tests/fuzz/run $(or $(SECONDS_EACH),60) $(ONLY)

# Whole clusters under simulated faults. `make sim SEEDS=7 ARGS='--log info,openraft=off'` shows one.
sim:
	scripts/setup build
	cargo run --release --config profile.release.package.drover-storage.debug-assertions=true \
		--locked -p drover-sim -- $(or $(SEEDS),0..1000) $(ARGS)

# Drover beside Nomad, for about 20 minutes. `make bench ARGS=--help` lists the other scenarios.
bench:
	scripts/setup test
	cargo build --release --workspace --locked
	target/release/drover-bench $(ARGS)

# The built-in worker beside a stock client: memory, and the time to start a task. Needs Python 3.11.
bench-worker: release
	scripts/setup test
	scripts/bench-worker target/release/drover target/tools/nomad

# Plays scenarios against real Nomad and Drover. `make compare ONLY=canary` picks some by name.
compare:
	scripts/setup test
	cargo build --workspace --locked
	cargo test --workspace --locked --test suite -- --ignored $(or $(ONLY),compare::)

# Leaves target/release/drover.
release:
	scripts/setup build
	cargo build --release --locked -p drover

# Leaves a tarball and a .deb in target/dist.
dist: release
	scripts/dist target/release/drover target/dist

# Installs the tarball, the .deb and a `cargo install`, each apart from this machine's own files, and
# runs the example job with each. Needs root.
check-dist: dist
	scripts/check-dist target/dist

# Writes this version's fixture into tests/fixtures. Never for a version that is released.
fixtures:
	scripts/setup test
	cargo build --workspace --locked
	UPDATE_FIXTURES=1 cargo test --workspace --locked --test suite -- every_fixture_opens_whole
