# With micromamba, mamba or conda on the PATH, everything runs in real QGIS; otherwise in a plain venv.
CONDA ?= $(firstword $(shell for tool in micromamba mamba conda; do command -v $$tool; done; true))
QGIS ?= 3.44
PYTHON ?= python3
export QT_QPA_PLATFORM ?= offscreen
# PostgreSQL does not run as root, so there this must be a folder that the user `nobody` can read.
export DRF_POSTGIS ?= $(CURDIR)/.env/postgis
SHELL := bash
.SHELLFLAGS := -o pipefail -c

ifeq ($(CONDA),)
ENV := .env/venv
RUN := env PATH="$(CURDIR)/$(ENV)/bin:$$PATH"
else
ENV := .env/qgis-$(QGIS)
RUN := "$(CONDA)" run -p "$(CURDIR)/$(ENV)"
PROGRAMS := $(DRF_POSTGIS)/ready .env/macos/ready
endif

.PHONY: demo test lint test-qgis test-oldest test-latest test-windows test-encoder bench zip models

demo: $(ENV)/ready
	@$(RUN) python -m scripts.demo

test: lint $(PROGRAMS)
	$(RUN) python -m pytest

lint: $(ENV)/ready
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) lint-imports --no-cache
	$(RUN) python -m scripts.typecheck

test-qgis: $(ENV)/ready $(PROGRAMS)
	$(RUN) python -m pytest -m qgis

test-oldest test-latest: test-%: .env/%/ready
	.env/$*/bin/python -m pytest -m "not qgis" $(ONLY)

# With PyTorch, so that the encoder is compared with that of `transformers`.
test-encoder: .env/train/ready
	.env/train/bin/python -m pytest tests/engine/test_encoder.py -k transformers

# Those of files, paths and threads.
WINDOWS_TESTS := tests/interfaces $(patsubst %,tests/engine/test_%.py,blas chips cli detect killed nothing_lost reading)

# Wine 8 needs the C runtime that comes with Python, and must not offer to install Mono or Gecko.
test-windows: export WINEPREFIX := $(CURDIR)/.env/windows/wine
test-windows: export WINEDLLOVERRIDES := mscoree,mshtml=;ucrtbase=n,b
test-windows: export WINEDEBUG := -all
test-windows: export PYTHONDONTWRITEBYTECODE :=
test-windows: .env/windows/ready
	wine .env/windows/python.exe -m pytest -m "not qgis" $(or $(ONLY),$(WINDOWS_TESTS)) < /dev/null 2>&1 | cat

bench: $(ENV)/ready .env/bench/ready .env/train/ready .env/without-blas/ready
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

.env/windows/ready: pyproject.toml
	rm -rf $(@D)
	"$(CONDA)" create -y -q -p "$(CURDIR)/$(@D)" --platform win-64 --override-channels -c conda-forge python=3.12
	$(PYTHON) -m pip install -q --no-compile --target $(@D)/Lib/site-packages --platform win_amd64 --python-version 3.12 \
		--only-binary=:all: numpy scipy shapely rasterio pyogrio threadpoolctl tqdm colorama pytest hypothesis pillow
	rm $(@D)/DLLs/_wmi.pyd  # which crashes Wine 8
	wine winecfg -v win10
	touch $@

$(DRF_POSTGIS)/ready:
	"$(CONDA)" create -y -q -p "$(@D)" --override-channels -c conda-forge postgis
	touch $@

# The Python and Shapely of QGIS 3.40 for macOS.
.env/macos/ready:
	rm -rf $(@D)
	"$(CONDA)" create -y -q -p "$(CURDIR)/$(@D)" --override-channels -c conda-forge python=3.9 scipy shapely=1.7
	touch $@

# Both benchmark environments have the Python of QGIS, and so the SciPy that it ships on Windows.
.env/bench/ready: pyproject.toml | $(ENV)/ready
	$(RUN) python -m venv --clear $(@D)
	$(@D)/bin/python -m pip install -q -e ".[bench,superpixels]"
	touch $@

# NumPy as QGIS for Windows builds it. Compiling it takes about ten minutes.
.env/without-blas/ready: | $(ENV)/ready
	$(RUN) python -m venv --clear $(@D)
	$(@D)/bin/python -m pip install -q numpy --no-binary numpy \
		-Csetup-args=-Dblas=none -Csetup-args=-Dlapack=none -Csetup-args=-Dcpu-baseline=none
	$(@D)/bin/python -m pip install -q -e .
	touch $@

.env/venv/ready: PACKAGES = ".[test]"
.env/train/ready: PACKAGES = ".[train]" pytest hypothesis
.env/venv/ready .env/train/ready: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install -q -e $(PACKAGES)
	touch $@

# The engine must run on whichever Python a QGIS brings, so both ends of its range are tested.
.env/oldest/ready: VERSION = 3.10
.env/oldest/ready: PACKAGES = numpy==1.24.0 scipy==1.10.0 shapely==2.0.2
.env/latest/ready: VERSION = 3.15
.env/oldest/ready .env/latest/ready: pyproject.toml
	rm -rf $(@D)
	"$(CONDA)" create -y -q -p "$(CURDIR)/$(@D)" --override-channels -c conda-forge python=$(VERSION) pip
	$(@D)/bin/python -m pip install -q -e . $(PACKAGES) pytest hypothesis pillow
	touch $@
