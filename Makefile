PYTHON ?= python3
CHECKPOINT ?= Dwipz/Anchor-Align/libero-spatial
export CHECKPOINT
BIN := .venv/bin

.PHONY: env test lint demo

env:
	@PYTHON="$(PYTHON)" scripts/make-env

test: env
	scripts/loopback-only $(BIN)/python -m pytest $(PYTEST_ARGS)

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
