# `make help` lists each target that has a `##` comment, under the `##@` heading of its section.
PYTHON ?= python3
SHARED ?= ../shared
VENV ?= .venv
EXTRAS := train,cluster,dev
BIN := $(VENV)/bin
COMPILED := $(shell grep -rl '^\# cython:' agent --include='*.py') $(shell find agent -name '*.pxd')
.DEFAULT_GOAL := test
.PHONY: $(shell sed -n 's/^\([a-z-]*\):.*\#\# .*/\1/p' Makefile)

$(VENV)/installed: pyproject.toml setup.py $(COMPILED)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[$(EXTRAS)]'
	touch $@

##@ Start here

help: ## List the targets
	@awk -F ':.*## ' '/^##@/ { print "\n" substr($$0, 5) } /^[a-z-]+:.*## / { printf "  %-18s %s\n", $$1, $$2 }' Makefile

demo: .venv-demo/installed ## Install the agent, and replay five simulated minutes with attacks
	.venv-demo/bin/python -m rimewatch_trainer.simulator.demo build/demo.pcap
	.venv-demo/bin/rimewatch replay build/demo.pcap

WEEK := build/week

console: .venv-demo/installed ## Replay a simulated week of a small plant, and serve its console on loopback
	rm -rf $(WEEK)
	.venv-demo/bin/python -m rimewatch_trainer.simulator.week $(WEEK)
	.venv-demo/bin/rimewatch replay $(WEEK)/first-hour.pcap --config $(WEEK)/week.yaml --state $(WEEK)/state >/dev/null
	.venv-demo/bin/rimewatch devices --import $(WEEK)/assets.csv --state $(WEEK)/state >/dev/null
	.venv-demo/bin/rimewatch replay $(WEEK)/week.pcap --config $(WEEK)/week.yaml --state $(WEEK)/state >/dev/null
	.venv-demo/bin/rimewatch console --state $(WEEK)/state

.venv-demo/installed: pyproject.toml setup.py $(shell find agent models trainer/*/simulator -type f ! -name '*.pyc' ! -name '*.so')
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet .
	touch $@

##@ Develop

WORKERS ?= auto
PYTEST = pytest --numprocesses $(WORKERS) --maxprocesses 4 --dist loadfile $(TESTS)

venv: $(VENV)/installed ## Install everything in .venv, and compile what has changed

test: $(VENV)/installed ## Install everything, and run the tests in WORKERS processes; TESTS picks some
	PATH="$(abspath $(BIN)):$$PATH" $(PYTEST)

lint: $(VENV)/installed ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

FLOORS ?= build/floors

test-floors: ## Test a copy of the checkout with the oldest versions that pyproject.toml allows; TESTS picks some
	rm -rf $(FLOORS) && mkdir -p $(FLOORS)
	git ls-files -z | tar --null -T - -c | tar -x -C $(FLOORS)
	grep -oE '"[A-Za-z0-9_-]+(\[[a-z]+\])?>=[0-9.]+' pyproject.toml | sed -E 's/"|\[.*\]//g; s/>=/==/' > $(FLOORS)/floors.txt
	$(PYTHON) -m venv $(FLOORS)/.venv
	cd $(FLOORS) && .venv/bin/pip install --quiet -c floors.txt setuptools cython
	cd $(FLOORS) && .venv/bin/pip install --quiet -c floors.txt --no-build-isolation --editable '.[$(EXTRAS)]'
	cd $(FLOORS) && RIMEWATCH_SHARED=$(abspath $(SHARED)) PATH="$$PWD/.venv/bin:$$PATH" $(PYTEST)

golden: $(VENV)/installed ## Rewrite the expected outputs in tests/golden
	$(BIN)/python -m tests.golden

docs: $(VENV)/installed ## Rewrite the generated pages of docs/reference
	$(BIN)/python -m tests.docs.reference

FUZZ_SECONDS ?= 600

fuzz: $(VENV)/installed ## Fuzz the packet path for FUZZ_SECONDS (needs clang)
	$(BIN)/pip install --quiet atheris
	$(BIN)/python -m tests.fuzz --seconds $(FUZZ_SECONDS)

clean: ## Delete what was built
	rm -rf build dist *.egg-info
	find agent -name '*.so' -delete

##@ Package, and check the installed product

export DIST ?= dist
export DEB_WORK ?= build/deb

deb: ## Build the Debian package into DIST, for this machine or for TARGETS, such as "arm64:13 arm64:12 amd64:13"
	deploy/debian/build.sh $(DIST) $(DEB_WORK) $(TARGETS)

check-package: $(VENV)/installed ## Install a wheel and a git URL outside the checkout, and use replay and the console
	$(BIN)/pytest -s tests/deploy/check_package.py

check-service: $(VENV)/installed ## Install, upgrade and purge the Debian 12 and 13 packages under systemd (needs root)
	$(BIN)/pytest -s tests/deploy/check_service.py tests/deploy/check_upgrade.py

check-ansible: $(VENV)/installed ## Install three gateways and roll models out and back (needs root, ansible-core and both packages)
	$(BIN)/pytest -s tests/deploy/check_ansible.py

check-arm: $(VENV)/installed ## Compare the arm64 packages, under emulation, with this machine's build
	$(BIN)/pytest -s tests/deploy/check_arm.py

check-first-hour: $(VENV)/installed ## Type the commands of docs/first-hour.md into Debian 12 and 13, and time them (needs root)
	$(BIN)/pytest -s tests/docs/check_first_hour.py

check-image: $(VENV)/installed ## Build the container image, and run its Compose file on a test network (needs root)
	$(BIN)/pytest -s tests/deploy/check_image.py

##@ Check the daemon and its delivery (needs root)

soak: $(VENV)/installed ## Watch memory and descriptors over a long run
	$(BIN)/pytest -s tests/daemon/soak.py

soak-site: $(VENV)/installed ## Watch the memory of sensor and console, and the store, over two hours of 50 devices
	$(BIN)/pytest -s tests/daemon/site_soak.py

check-caps: $(VENV)/installed ## Watch memory and evidence under a two-million-flow flood, and over 500 reloads
	$(BIN)/pytest -s tests/daemon/check_caps.py

check-store: $(VENV)/installed ## Time the listing commands on full tables, and kill the daemon 200 times (needs root)
	$(BIN)/python -m tests.store.full_tables
	RIMEWATCH_WRITERS_PACKETS=1000000 $(BIN)/pytest tests/store/test_state.py -k many_writers
	$(BIN)/python -m tests.daemon.kills

check-outage: $(VENV)/installed ## Deliver through a minute's outage of the collector
	RIMEWATCH_OUTAGE_S=60 $(BIN)/pytest -s tests/output/test_outage.py

check-faults: $(VENV)/installed ## Deliver through long random runs of hangs, kills, restarts and full disks
	RIMEWATCH_FAULT_SEEDS=10 RIMEWATCH_FAULT_STEPS=60 $(BIN)/pytest -s tests/output/test_faults.py -k random

##@ Measure speed (needs tcpdump, softflowd and GNU time)

bench: $(VENV)/installed ## Time replay beside its peers; BENCH="peers flood" runs those parts alone
	$(BIN)/python -m tests.benchmarks $(BENCH) --shared $(SHARED)

RELEASED ?= build/released/bin/rimewatch

bench-live: $(VENV)/installed $(RELEASED) ## Time live capture beside the previous release and softflowd (needs root and tcpreplay)
	$(BIN)/python -m tests.benchmarks.live $(BENCH) --released $(RELEASED)

build/released/bin/rimewatch:
	$(PYTHON) -m venv build/released
	build/released/bin/pip install --quiet git+file://$(CURDIR)@ea2f954

##@ Make traffic (the lab needs root, and the servers and tools of docs/contributing/lab.md)

SYNTHETIC ?= build/synthetic
SYNTHETIC_SEED ?= 1
LAB ?= build/lab
LAB_HOUR ?= build/lab-hour
HOUR_SEEDS ?= $(shell shuf -i 1000-999999 -n 3)
LAB_EVERYDAY ?= build/lab-everyday
LAB_SITE ?= build/lab-site

synthetic: $(VENV)/installed ## Simulate the training scenes into SYNTHETIC
	$(BIN)/python -m rimewatch_trainer.simulator $(SYNTHETIC) --seed $(SYNTHETIC_SEED)

lab: $(VENV)/installed ## Record the training scenes into LAB
	$(BIN)/python -m tests.lab training $(LAB)

lab-hour: $(VENV)/installed ## Record a benign hour into LAB_HOUR/SEED for each of HOUR_SEEDS; by default three, drawn at random
	printf '%s\n' $(HOUR_SEEDS) | xargs -t -P 0 -I SEED $(BIN)/python -m tests.lab hour $(LAB_HOUR)/SEED --seed SEED

check-everyday: $(VENV)/installed ## Record a home and an office for each of HOUR_SEEDS, and print what would reach a phone
	printf '%s\n' $(HOUR_SEEDS) | xargs -t -P 0 -I SEED $(BIN)/python -m tests.lab everyday $(LAB_EVERYDAY)/SEED --seed SEED
	$(BIN)/python -m tests.lab.phone $(LAB_EVERYDAY)

lab-site: $(VENV)/installed ## Record a site and its changes into LAB_SITE
	$(BIN)/python -m tests.lab site $(LAB_SITE)

##@ Train and measure the shipped model (needs the corpus in SHARED, and `make lab`)

MODEL_DATA = $(SHARED)/corpus $(SHARED)/corpus-b $(SHARED)/corpus-c $(LAB) $(SYNTHETIC)

model: $(VENV)/installed synthetic ## Train models/default, and rewrite its card
	$(BIN)/rimewatch train $(MODEL_DATA) -o build/model --seed 0
	cd build/model && cp model.onnx manifest.json metrics.json trees.json rows.npz ../../models/default
	$(BIN)/python -m tests.docs.model_card build/model

model-control: $(VENV)/installed synthetic ## Train the card's control, which sees one flow at a time
	$(BIN)/python -m tests.benchmarks.per_flow models/per-flow.json $(MODEL_DATA)
	$(BIN)/python -m tests.docs.model_card

check-robustness: $(VENV)/installed ## Score altered copies of the corpus
	$(BIN)/python -m tests.benchmarks.robustness $(SHARED)/corpus

check-pressure: $(VENV)/installed ## Find ten attacks among ten million benign packets, and nothing else
	$(BIN)/python -m tests.benchmarks pressure --shared $(SHARED)

check-sensitivity: $(VENV)/installed ## Find how small an attack still alerts, and how large an honest program does not
	$(BIN)/python -m tests.benchmarks.sensitivity

##@ Measure the baseline (needs the corpus in SHARED, and `make lab-site`)

check-site: $(VENV)/installed ## Give its figures in docs/reference/measurements.md
	RIMEWATCH_SHARED=$(SHARED) $(BIN)/python -m tests.detect.baseline.measure $(LAB_SITE)

##@ Measure the plant watch (needs both corpora in SHARED, tshark and root)

INDUSTRIAL = $(wildcard $(SHARED)/corpus*/benign/industrial/* $(SHARED)/corpus-b/attack/baseline/qut-s7-*)

check-pairs: $(VENV)/installed ## Try every pair of attacks from one host: the second must be told
	ALL_PAIRS=1 $(BIN)/pytest -q tests/incidents/test_pairs.py

check-kinds: $(VENV)/installed ## Give the share of devices with a kind, and a sample to check
	$(BIN)/python -m tests.site.census $(SHARED)/corpus-c

check-plant: $(VENV)/installed ## Give its figures in docs/reference/measurements.md
	$(BIN)/python -m tests.detect.plant.against_tshark $(INDUSTRIAL) $(SHARED)/corpus-[bc]/attack/ics_command/*
	$(BIN)/python -m tests.detect.plant.halves $(INDUSTRIAL)
	$(BIN)/pytest -s tests/lab/test_controllers.py

##@ Measure the traffic history (needs corpus-c in SHARED, tshark, tcpreplay and root)

check-history: $(VENV)/installed ## Give its figures in docs/reference/measurements.md
	$(BIN)/python -m tests.store.against_tshark $(SHARED)/corpus-c
	rm -rf build/history
	$(BIN)/python -m tests.benchmarks.history build/history/200
	$(BIN)/python -m tests.benchmarks.history build/history/2000 --devices 2000 --hourly-days 2
	$(BIN)/python -m tests.benchmarks.history_live

##@ Measure the console (needs root, Chromium and its driver)

check-console: $(VENV)/installed ## Give its figures in docs/reference/measurements.md, and picture every page in build/console
	$(BIN)/pytest -s tests/console/check_console.py

check-fleet: $(VENV)/installed ## Picture a fleet's pages in build/console, and time them with full tables
	$(BIN)/pytest -s tests/fleet/check_pages.py

##@ Measure the trainer

METHODS ?= build/methods

methods: $(VENV)/installed ## Give the tables of docs/training/methods.md; resumes from the runs kept in METHODS
	for part in edge own_models methods; do \
		$(BIN)/python -m tests.benchmarks.$$part $(SHARED) $(METHODS) $(if $(JOBS),--jobs $(JOBS)) || exit; done

check-big-table: $(VENV)/installed ## Train on 16 million rows in 4 GB of memory (takes 2 GB under TMPDIR)
	$(BIN)/python -m tests.benchmarks.big_table $(SHARED)/tables/cse_cic_ids2018/four_attacks_plus_benign.csv.xz

check-big-capture: $(VENV)/installed ## Train on a huge capture in 4 GB of memory (takes 10 GB under TMPDIR)
	$(BIN)/python -m tests.benchmarks.big_capture
