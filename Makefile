# With micromamba, mamba or conda on the PATH, everything runs in real QGIS; otherwise in a plain venv.
CONDA ?= $(firstword $(shell for tool in micromamba mamba conda; do command -v $$tool; done; true))
QGIS ?= 3.44
PYTHON ?= python3
export QT_QPA_PLATFORM ?= offscreen

ifeq ($(CONDA),)
ENV := .env/venv
RUN := env PATH="$(CURDIR)/$(ENV)/bin:$$PATH"
else
ENV := .env/qgis-$(QGIS)
RUN := "$(CONDA)" run -p "$(CURDIR)/$(ENV)"
endif

.PHONY: demo test lint test-qgis test-oldest bench zip models

demo: $(ENV)/ready
	@$(RUN) python -m scripts.demo

test: lint
	$(RUN) python -m pytest

lint: $(ENV)/ready
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) python -m scripts.typecheck

test-qgis: $(ENV)/ready
	$(RUN) python -m pytest tests/plugin

test-oldest: .env/oldest/ready
	.env/oldest/bin/python -m pytest tests/engine

bench: $(ENV)/ready .env/bench/ready
	$(RUN) python -m benchmarks $(ONLY)

zip: $(ENV)/ready
	$(RUN) python -m scripts.plugin_zip

models: .env/train/ready
	PYTHON=.env/train/bin/python sh training/all.sh

.env/qgis-%/ready: pyproject.toml
	rm -rf $(@D)
	"$(CONDA)" create -y -q -p "$(CURDIR)/$(@D)" --override-channels -c conda-forge \
		qgis=$* rasterio pyogrio scipy shapely scikit-image distributed pillow pip
	"$(CONDA)" run -p "$(CURDIR)/$(@D)" python -m pip install -q -e ".[test]"
	touch $@

.env/venv/ready: PACKAGES = ".[test]"
.env/bench/ready: PACKAGES = ".[bench,superpixels]"
.env/train/ready: PACKAGES = ".[train]"
.env/oldest/ready: PACKAGES = . numpy==1.24.0 scipy==1.10.0 shapely==2.0.2 pytest hypothesis pillow
.env/venv/ready .env/bench/ready .env/train/ready .env/oldest/ready: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install -q -e $(PACKAGES)
	touch $@
