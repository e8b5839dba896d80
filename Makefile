PYTHON_VERSION := $(shell cat .python-version)
LATEST_PYTHON_VERSION := 3.15
BIN := .venv/bin
# A sourced ROS 2 would mix its own rclpy and pytest plugins into the virtual environment.
unexport PYTHONPATH LD_LIBRARY_PATH AMENT_PREFIX_PATH RMW_IMPLEMENTATION _ROS_WHEELS_BOOTSTRAP_COMPLETE
# Without cached bytecode, each of a mission's ten processes would compile the package anew.
unexport PYTHONDONTWRITEBYTECODE

CONDA ?= $(or $(shell command -v micromamba || command -v mamba || command -v conda),$(error \
	Gazebo comes from conda-forge: install micromamba, mamba or conda first))
GAZEBO := .gazebo/bin
COMMA := ,

.PHONY: run gazebo test test-gazebo test-wheel lint benchmark benchmark-gazebo

run: .venv/has-ros
	@$(BIN)/adaptive-robot run $(ARGS)

gazebo: .gazebo/has-ros
	@$(GAZEBO)/adaptive-robot run --backend gazebo $(ARGS)

# The tests already run in parallel, and an idle BLAS thread pool spins in each new process.
test test-gazebo test-wheel: export OPENBLAS_NUM_THREADS := 1

# Tests that start a graph go by real time, and so have a core each.
test: .venv/has-ros+gym+cluster+dev
ifdef ARGS
	$(BIN)/pytest $(ARGS)
else
	$(BIN)/pytest --ignore test/system --numprocesses auto --maxprocesses 8 --dist worksteal
	$(BIN)/pytest test/system --numprocesses auto --maxprocesses 2 --dist worksteal
endif

test-gazebo: .gazebo/has-ros+test
	$(GAZEBO)/pytest test/system/test_gazebo.py \
		$(or $(ARGS),--numprocesses auto --maxprocesses 2 --dist worksteal)

# The latest Python has no rclpy, so it is tested through an installed wheel.
test-wheel: .venv/has-dev
	python=$$(scripts/find-python $(LATEST_PYTHON_VERSION)) && \
		ADAPTIVE_ROBOT_LATEST_PYTHON=$$python $(BIN)/pytest test/test_wheel.py $(ARGS)

lint: .venv/has-ros .venv/has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

benchmark: .venv/has-ros .venv/has-benchmark
	$(BIN)/python -m benchmarks $(ARGS)

benchmark-gazebo: .gazebo/has-ros .gazebo/has-test
	$(GAZEBO)/python -m benchmarks $(or $(ARGS),gazebo)

# `has-a+b` installs both extras in one run of pip, and also creates `has-a` and `has-b`.
EXTRAS = $(subst +,$(COMMA),$*)
STAMPS = $@ $(addprefix $(@D)/has-,$(subst +, ,$*))

.venv/has-%: setup.py .venv/created
	@echo "Installing adaptive_robot[$(EXTRAS)] into .venv ..." >&2
	@$(BIN)/pip install --quiet --upgrade --upgrade-strategy eager --editable '.[$(EXTRAS)]' >&2
	@touch $(STAMPS)

# A .venv is recreated if its interpreter is missing or has another version.
ifneq ($(PYTHON_VERSION),$(shell $(BIN)/python -V 2>/dev/null | sed -E 's/Python ([0-9]+\.[0-9]+).*/\1/'))
.PHONY: .venv/created
endif
.venv/created:
	@python=$$(scripts/find-python $(PYTHON_VERSION)) && \
		echo "Creating .venv with $$python ..." >&2 && \
		"$$python" -m venv --clear --upgrade-deps .venv >/dev/null
	@touch $@

.gazebo/has-%: setup.py .gazebo/conda-meta/history
	@echo "Installing adaptive_robot[$(EXTRAS)] into .gazebo ..." >&2
	@$(GAZEBO)/python -m pip install --quiet --editable '.[$(EXTRAS)]' >&2
	@touch $(STAMPS)

.gazebo/conda-meta/history: environment.yml
	@echo "Installing Gazebo into .gazebo, which takes 3 GB ..." >&2
	@rm -rf .gazebo
	@$(CONDA) env create --yes --quiet --prefix "$(CURDIR)/.gazebo" --file $< >&2
