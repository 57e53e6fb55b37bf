PYTHON ?= python3
ONLY ?= batch_slides whole_windows single_slides rules recommendations values edges limits formats large_file kafka_throughput hot_window many_keys features
BIN := .venv/bin
INTERPRETED := $(addprefix tests/mining/test_,papers.py against_brute_force.py methods.py)
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python

.PHONY: demo test kernels connect installs lint setup lock broker chaos bench

demo: .venv/runtime ## Run the whole job on an embedded broker
	$(BIN)/streamjobs demo $(ARGS)

# Tests on Kafka mostly wait, so more run at once than there are cores.
test: lint ## Run lint, types and all tests
	$(BIN)/python -m tests.support.prepare
	$(BIN)/pytest $(or $(ARGS),--numprocesses 3 --dist worksteal)

kernels: setup ## Run the mining tests with every index checked, and a few with the JIT off
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest tests/mining tests/formats/test_json_lists.py --seeds 5 -k "not memory"
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest tests/alerts tests/windowing -k "alerts or nothing_but_the_chunk_log"
	NUMBA_DISABLE_JIT=1 $(BIN)/pytest $(INTERPRETED) --seeds 1

connect: setup ## Run rows and the tutorial through Kafka Connect into PostgreSQL; needs Java 17, Maven and PostgreSQL
	$(BIN)/pytest --timeout 900 tests/connect/postgres_sink.py tests/connect/tutorial.py $(ARGS)

broker: .venv/runtime ## Serve Apache Kafka on 127.0.0.1:9092; needs Java 17 and Maven
	$(BIN)/python -m tests.support.broker

chaos: setup ## Run the long fault suite; ARGS="--faults 200 --seed 1"
	$(BIN)/python -m tests.chaos.suite $(ARGS)

bench: setup ## Run the benchmarks; ONLY="batch_slides rules" picks some
	for name in $(ONLY); do $(BIN)/python -m benchmarks.$$name || exit; done

installs: setup ## Try the image, the chart, a wheel and a git URL; PYTHONS="python3.11 python3.13"
	$(BIN)/pytest --verbose tests/deploy/installs.py $(ARGS)

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

setup: .venv/dev

lock: $(BIN)/uv ## Pin what pyproject.toml asks for; ARGS=--upgrade moves the pins
	$(BIN)/uv pip compile --quiet --universal --no-header --no-annotate pyproject.toml $(ARGS) \
		--all-extras --group dev -o requirements/dev.txt
	$(BIN)/uv pip compile --quiet --universal --no-header --no-annotate pyproject.toml \
		--extra msk --extra registry -c requirements/dev.txt -o requirements/runtime.txt

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/runtime .venv/dev: .venv/%: requirements/%.txt pyproject.toml | $(BIN)/uv
	$(INSTALL) -r $< -e .
	touch $@
