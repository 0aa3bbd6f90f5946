PYTHON ?= python3
CHECKPOINT ?= Dwipz/Anchor-Align/libero-spatial
export CHECKPOINT
BIN := .venv/bin
PYTEST := scripts/loopback-only $(BIN)/python -m pytest

.PHONY: env oracle test lint demo

env:
	@PYTHON="$(PYTHON)" scripts/make-env

# TFDS as OpenVLA pins it, for the tests that compare with it. It needs Python 3.11.
oracle:
	@test -x .venv-tfds/bin/python || "$(PYTHON)" -m venv .venv-tfds
	.venv-tfds/bin/python -m pip install --quiet --requirement requirements/tfds.txt

# Graphs that run in wall time get the machine to themselves.
test: env
ifdef PYTEST_ARGS
	$(PYTEST) $(PYTEST_ARGS)
else
	OMP_NUM_THREADS=1 $(PYTEST) --ignore test/nodes --numprocesses 2 --dist loadgroup
	$(PYTEST) test/nodes
endif

lint: env
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy launch/graph_launch.py
	$(BIN)/mypy launch/xarm7_moveit.launch.py
	$(BIN)/lint-imports

demo: env
	$(BIN)/anchor-align eval --checkpoint "$$CHECKPOINT" --benchmark libero_spatial --tasks 0 --episodes 1 \
		--out "runs/demo-$$(date +%Y%m%d-%H%M%S)"
