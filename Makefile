# Each target sets up what it needs, in .envs/. Pass options with ARGS="...".
.PHONY: demo test lint test-pypi test-ros ros-environment benchmark benchmark-node docs refiner verifier identity

# ROS's own pytest plugins fail to load under a newer pytest, so only the one we need is named.
export PYTEST_DISABLE_PLUGIN_AUTOLOAD = 1
PYTEST = pytest -q -p xdist.plugin --numprocesses=auto --maxprocesses=4 --dist=loadfile $(ARGS)

demo:
	@tools/run sh -c 'exec "$$LCRST_WORKSPACE/install/lib/lcrst_tracker/demo" "$$@"' - \
		--video out/demo.mp4 $(ARGS)

test:
	@$(MAKE) --no-print-directory --jobs=2 lint ros-environment
	@$(MAKE) --no-print-directory --keep-going test-pypi test-ros

lint:
	tools/pypi ruff check
	tools/pypi ruff format --check
	tools/pypi mypy

# Everything that needs no ROS, on current NumPy, SciPy and OpenCV.
test-pypi:
	tools/pypi $(PYTEST)

# Everything, on the distro's packages and real DDS.
test-ros:
	LCRST_INSTALL_CHECK= tools/run $(PYTEST)

# With our own --jobs in MAKEFLAGS, colcon would compile on one core.
ros-environment:
	@MAKEFLAGS= tools/run true

benchmark:
	tools/pypi python benchmarks/accuracy.py lcrst nano3 $(ARGS)

benchmark-node:
	tools/run python benchmarks/node.py $(ARGS)

# It takes hours. A new refiner needs a new verifier.
refiner:
	tools/pypi pip install --quiet 'torch>=2.13'
	OPENBLAS_NUM_THREADS=1 tools/pypi python -m training.train_refiner $(ARGS)

verifier:
	OPENBLAS_NUM_THREADS=1 tools/pypi python -m training.fit_verifier $(ARGS)

identity:
	OPENBLAS_NUM_THREADS=1 tools/pypi python -m training.fit_identity $(ARGS)

docs:
	tools/pypi python tools/parameter_reference.py
