# `make test` and `make demo` need only Python 3.11+ and Rust. They set up .venv themselves.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export VIRTUAL_ENV := $(CURDIR)/.venv
export PATH := $(BIN):$(PATH)

RUST := Cargo.toml Cargo.lock $(shell find rust -name '*.rs' -o -name Cargo.toml)

.PHONY: test test-all lint demo chat build

test: build ## The Rust tests, and the Python tests that need nothing else
	cargo test --quiet --workspace --exclude uimessage-bindings
	$(BIN)/pytest -q --ignore tests/full

test-all: test .venv/full tests/node/node_modules ## Also those that need Node 22+, Redis, Chromium or Java
	$(BIN)/pytest -q tests/full

lint: build .venv/full .venv/lint
	cargo fmt --check
	cargo clippy --quiet --workspace --all-targets -- -D warnings
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

demo: build
	$(BIN)/python examples/demo.py

chat: build .venv/full
	$(BIN)/python examples/chat

build: .venv/built

.venv/built: .venv/test $(RUST)
	$(BIN)/maturin develop --release --quiet >/dev/null
	touch $@

.venv/test .venv/full .venv/lint .venv/bench: .venv/%: pyproject.toml | .venv/pip
	$(BIN)/pip install --quiet --group $*
	touch $@

.venv/pip:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	touch $@

%/node_modules: %/package-lock.json
	npm ci --prefix $* --silent
	touch $@
