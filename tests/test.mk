# The commands that set a machine up first. They build in a second make, once the libraries exist.

PARALLEL = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

.PHONY: demo test test-programs

demo: ## Install what is missing, build, and show a secret rotated and a bad one taken back
	@tests/setup build
	@$(MAKE) $(PARALLEL) all
	@docs/examples/demo $(BUILD)

test: ## Install what is missing, and run every test
	@tests/setup test
	@$(MAKE) $(PARALLEL) test-programs
	@$(WITH_SERVERS) tests/run $(BUILD)

.SECONDEXPANSION:
test-programs: $$(UNIT_PROGRAMS) $$(FUZZ_REPLAYS) $$(E2E_PROGRAMS)
