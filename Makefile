DEMO_RUN := runs/demo-policy
BIN := .venv/bin
PYTEST := scripts/loopback-only $(BIN)/python -m pytest

# The tests start hundreds of processes, and without cached bytecode each takes seconds longer.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: env libero oracle models test lint demo demo-policy

env:
	@scripts/make-env

libero:
	@scripts/make-libero-env

# TFDS as OpenVLA pins it, for the tests that compare with it. It needs Python 3.11.
oracle:
	@test -x .venv-tfds/bin/python || "$${TFDS_PYTHON:-$$(scripts/find-python 3.11)}" -m venv .venv-tfds
	.venv-tfds/bin/python -m pip install --quiet --requirement requirements/tfds.txt

# Real pretrained weights for the tests, which run without a network.
models: env
	HF_HUB_DISABLE_TELEMETRY=1 $(BIN)/python scripts/link_models.py

# Graphs that run in wall time get the machine to themselves.
test: env
	@scripts/make-libero-env || echo "The tests that need LIBERO will be skipped."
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
	@$(BIN)/anchor-align demo

# Records, converts and trains the demo policy anew, in under 90 minutes on two cores. It resumes if it is stopped.
demo-policy: env
	$(BIN)/anchor-align record --sim --profile config/demo/recording.yaml --episodes 700 --image-size 96 --noise 0.1 \
		--out $(DEMO_RUN)/bags
	test -d $(DEMO_RUN)/data/xarm7 || $(BIN)/anchor-align convert $(DEMO_RUN)/bags --profile xarm7 --image-size 96 \
		--val-share 0.03 --out $(DEMO_RUN)/data
	$(BIN)/anchor-align train demo --data $(DEMO_RUN)/data --out $(DEMO_RUN)/run
	$(BIN)/anchor-align train demo_polish --data $(DEMO_RUN)/data --out $(DEMO_RUN)/polished
	rm -rf $(DEMO_RUN)/policy
	$(BIN)/anchor-align export $(DEMO_RUN)/polished --out $(DEMO_RUN)/policy
	cp $(DEMO_RUN)/policy/* anchor_align_ros/demo_policy/
