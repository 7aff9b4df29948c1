# tests/lab/tool installs whatever is missing, so every target works on a fresh Debian or Ubuntu machine.
TOOL := tests/lab/tool
IN_LAB := tests/lab/run
NODES := 3
# A leak is too grave to wait for its area's run.
TESTS_OF_SECRETS := \
	tests/cluster/deploying/test_faults.py::test_secrets_from_a_vault_reach_no_output_process_list_journal_or_file \
	tests/cluster/registry/test_logins.py::test_the_registry_is_closed_to_all_but_root_on_the_nodes_and_nothing_shows_the_login

.PHONY: demo hardware-check test lab-tests lint sanity publishing unit flow bench docs lab-prepare lab-up lab-down
# Goals share the lab, so they run in turn.
ifndef SIDE_BY_SIDE
.NOTPARALLEL:
endif

demo: lab-up
	$(IN_LAB) ansible-playbook pytorch.yml -i .lab/inventory
	@echo "The lab is still running. Stop it with: make lab-down"

# It needs only Python 3.9, and neither the lab nor root. ARGS=--help lists its options.
hardware-check:
	@python3 -B -m tools.hardware_check $(ARGS)

# The lab's tests often leave a core idle, so the checks that need no lab run beside them.
test: lab-prepare
	$(MAKE) --no-print-directory --jobs=2 --output-sync SIDE_BY_SIDE=1 lab-tests lint unit flow sanity publishing

lab-tests:
	$(IN_LAB) molecule test --scenario-name=default
	$(TOOL) pytest -v --durations=10 tests/cluster/journeys $(TESTS_OF_SECRETS)
	$(TOOL) python -m lab down

# test-all, or one area, such as test-engines. tests/areas/table.py lists them.
test-%:
	$(TOOL) python -m areas $*

lint:
	$(TOOL) ruff check
	$(TOOL) ruff format --check --quiet
	$(TOOL) mypy
	$(TOOL) lint-imports --no-cache --no-logo
	$(TOOL) ansible-lint

sanity:
	$(TOOL) python -m checks.sanity

publishing:
	$(TOOL) python -m checks.publish

unit:
	$(TOOL) pytest -q tests/unit

flow:
	$(TOOL) pytest -q -m "not histories" tests/flow

bench: lab-prepare lab-up
	$(IN_LAB) python -m bench

docs:
	$(TOOL) python -m checks.docs

lab-prepare:
	$(TOOL) python -m areas.needs

lab-up:
	$(TOOL) python -m lab up $(NODES)

lab-down:
	$(TOOL) env PYTEST_XDIST_WORKER=gw1 python -m lab down
	$(TOOL) python -m lab down
