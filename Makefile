PYTHON ?= python3

.PHONY: setup demo test lint

setup demo test lint:
	$(PYTHON) tasks.py $@
