PYTHON ?= python3
BIN := .venv/bin

# Each measured framework has an environment of its own, with no Paceline in it.
frameworks = $(patsubst %,.venv/frameworks/%/.installed,$(1))
torch := torch==2.13.0
onnxruntime := onnx onnxruntime
jax := jax
tvm := apache-tvm onnx
mxnet := mxnet==1.9.1 numpy==1.23.5

.PHONY: demo check test test-long test-frameworks lint docs bundle clean
.PHONY: ready programs browser google-benchmark sshd-and-perf

demo: .venv/.installed
	$(BIN)/paceline demo

check: lint
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest -n 2 -m 'not (end_to_end or long or other_frameworks)'

test: ready
	npm --prefix web run --silent check
	$(BIN)/pytest -n 2

test-long: ready
	$(BIN)/pytest -n 2 -m long

# The tests start Paceline thousands of times, also where Python is told to keep no bytecode.
ready:
	$(MAKE) --no-print-directory --jobs 3 lint programs $(call frameworks,torch transformers onnxruntime)
	$(BIN)/python -m compileall -q src

# One after the other, since apt and conda each hold a lock.
programs: .venv/.installed-dev
	$(MAKE) --jobs 1 browser google-benchmark sshd-and-perf $(addprefix .venv/,seaweedfs actionlint shells)

test-frameworks: .venv/.installed-dev $(call frameworks,jax tvm mxnet)
	$(BIN)/pytest -m other_frameworks

lint: .venv/.installed-dev web/node_modules/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm --prefix web run --silent lint

docs: .venv/.installed-dev
	$(BIN)/python tools/generate_docs.py
	$(BIN)/python tests/config/reference.py
	$(BIN)/paceline store schema > docs/store.schema.json

# The dashboard's built files are committed, so that installing needs no Node.
bundle: web/node_modules/.installed
	npm --prefix web run --silent build

# Only where that asks nothing of the user: as root on Debian, as in a CI container.
apt = { [ "$$(id -u)" = 0 ] && apt-get update -qq && DEBIAN_FRONTEND=noninteractive \
	apt-get install -qq --no-install-recommends $(1) >/dev/null; }

# The dashboard's tests use a Chromium on PATH, or else Playwright's own.
browser: .venv/.installed-dev
	@command -v chromium || command -v chromium-browser || command -v google-chrome \
		|| $(call apt,chromium fonts-dejavu-core) || $(BIN)/playwright install chromium

google-benchmark:
	@[ -e /usr/include/benchmark/benchmark.h ] || $(call apt,g++ libbenchmark-dev) \
		|| echo "Without libbenchmark-dev, the test of a Google Benchmark program skips."

sshd-and-perf:
	@[ -x /usr/sbin/sshd ] && command -v ssh || $(call apt,openssh-server openssh-client) \
		|| echo "Without sshd, the tests of devices skip."
	@command -v perf || $(call apt,linux-perf) || echo "Without perf, some tests of explain skip."

clean:
	rm -rf .venv .reach web/node_modules

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

web/node_modules/.installed: web/package-lock.json
	npm --prefix web ci --loglevel=error
	touch $@

# The S3 tests' server, the checker of workflows, and shells to complete in. Without a conda
# client, the tests of whichever is not on PATH skip.
CONDA := $(shell command -v micromamba || command -v mamba || command -v conda)

seaweedfs := seaweedfs
actionlint := actionlint shellcheck
shells := zsh fish
.venv/seaweedfs .venv/actionlint .venv/shells: | .venv/.installed
	$(if $(CONDA),$(CONDA) create --yes --quiet --prefix $(CURDIR)/$@ \
		--override-channels --channel conda-forge $($(@F)))

# It borrows the other environment's PyTorch, which stays without NumPy, as some users' is.
site_packages = $$($(1)/bin/python -c 'import site; print(site.getsitepackages()[0])')
.venv/frameworks/transformers/.installed: .venv/frameworks/torch/.installed
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet transformers
	echo "$(call site_packages,$(<D))" > "$(call site_packages,$(@D))/torch.pth"
	touch $@

.venv/frameworks/%/.installed: | .venv/.installed
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet $($*)
	touch $@
