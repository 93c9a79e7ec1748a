PYTHON ?= python3
SHARED ?= ../shared
VENV ?= .venv
BIN := $(VENV)/bin
COMPILED := $(shell grep -rl '^\# cython:' agent --include='*.py') $(shell find agent -name '*.pxd')

.PHONY: test lint clean

test: $(VENV)/installed
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/pytest

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(VENV)/installed: pyproject.toml setup.py $(COMPILED)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[train,cluster,dev]'
	touch $@

clean:
	rm -rf build dist *.egg-info
	find agent -name '*.so' -delete

.PHONY: demo synthetic

demo: .venv-demo/installed
	.venv-demo/bin/python -m rimewatch_trainer.simulator.demo build/demo.pcap
	.venv-demo/bin/rimewatch replay build/demo.pcap

.venv-demo/installed: pyproject.toml setup.py $(shell find agent models -type f ! -name '*.pyc' ! -name '*.so')
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet .
	touch $@

SYNTHETIC ?= build/synthetic
SYNTHETIC_SEED ?= 1

synthetic:
	$(PYTHON) -m rimewatch_trainer.simulator $(SYNTHETIC) --seed $(SYNTHETIC_SEED)

# Slow checks of the installed product, outside CI. All but check-package and check-arm need root.
.PHONY: wheels check-package check-service check-arm soak bench-live
export WHEELS ?= dist/wheels

wheels:
	PYTHON=$(PYTHON) deploy/build-wheels.sh $(WHEELS) $(WHEEL_TARGETS)

check-package check-service check-arm: check-%: $(VENV)/installed
	$(BIN)/pytest -s tests/deploy/check_$*.py

soak: $(VENV)/installed
	$(BIN)/pytest -s tests/daemon/soak.py

bench-live: $(VENV)/installed
	$(BIN)/python -m tests.benchmarks.live

# These need root. docs/lab.md lists the servers and tools.
LAB ?= build/lab
LAB_HOUR ?= build/lab-hour
LAB_SITE ?= build/lab-site
.PHONY: lab lab-hour lab-site

lab: $(VENV)/installed
	$(BIN)/python -m tests.lab training $(LAB)

lab-hour: $(VENV)/installed
	$(BIN)/python -m tests.lab hour $(LAB_HOUR) --seed 3

lab-site: $(VENV)/installed
	$(BIN)/python -m tests.lab site $(LAB_SITE)

.PHONY: check-outage

check-outage: $(VENV)/installed
	RIMEWATCH_OUTAGE_S=60 $(BIN)/pytest -s tests/output/test_outage.py

# The tables of docs/methods.md. Finished runs are kept in METHODS, so it resumes.
METHODS ?= build/methods
.PHONY: methods

methods: $(VENV)/installed
	$(BIN)/python -m tests.benchmarks.methods $(SHARED) $(METHODS) $(if $(JOBS),--jobs $(JOBS))

# Trains on 16 million rows, which take 2 GB under $TMPDIR, and fails above 4 GB of memory.
.PHONY: check-big-table

check-big-table: $(VENV)/installed
	$(BIN)/python -m tests.benchmarks.big_table $(SHARED)/tables/cse_cic_ids2018/four_attacks_plus_benign.csv.xz

# BENCH names parts to run alone, such as BENCH="peers flood". Needs tcpdump, softflowd and GNU time.
.PHONY: bench fuzz features-doc
FUZZ_SECONDS ?= 600

bench: $(VENV)/installed
	$(BIN)/python -m tests.benchmarks $(BENCH) --shared $(SHARED)

# Needs clang.
fuzz: $(VENV)/installed
	$(BIN)/pip install --quiet atheris
	$(BIN)/python -m tests.fuzz --seconds $(FUZZ_SECONDS)

features-doc: $(VENV)/installed
	$(BIN)/python -m tests.docs.features

# The figures of docs/site.md. Needs the shared corpus, and the recordings of `make lab-site`.
.PHONY: check-site

check-site: $(VENV)/installed
	RIMEWATCH_SHARED=$(SHARED) $(BIN)/python -m tests.detect.baseline.measure $(LAB_SITE)

# The shipped model, from the shared corpus and the recordings of `make lab`.
MODEL_DATA = $(SHARED)/corpus $(LAB) $(SYNTHETIC)
.PHONY: model model-control check-robustness check-sensitivity check-big-capture

model: $(VENV)/installed synthetic
	$(BIN)/rimewatch train $(MODEL_DATA) -o build/model --seed 0
	cd build/model && cp model.onnx manifest.json metrics.json trees.json rows.npz ../../models/default
	$(BIN)/python -m tests.docs.model_card

model-control: $(VENV)/installed synthetic
	$(BIN)/python -m tests.benchmarks.per_flow models/per-flow.json $(MODEL_DATA)
	$(BIN)/python -m tests.docs.model_card

check-robustness: $(VENV)/installed
	$(BIN)/python -m tests.benchmarks.robustness $(SHARED)/corpus

check-sensitivity: $(VENV)/installed
	$(BIN)/python -m tests.benchmarks.sensitivity

# Takes 10 GB under $TMPDIR, and fails above 4 GB of memory.
check-big-capture: $(VENV)/installed
	$(BIN)/python -m tests.benchmarks.big_capture

.PHONY: golden

golden: $(VENV)/installed
	$(BIN)/python -m tests.golden
