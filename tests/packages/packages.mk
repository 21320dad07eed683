# The wheel and the source archive, installed with pip as a user would.

.PHONY: test-packages
test-packages: DIST := $(BUILD)/dist
test-packages: wheel sdist
	@BUILD=$(abspath $(BUILD)) $(PYTHON) tests/run.py packages
