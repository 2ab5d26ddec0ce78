# The commands that set a machine up first. They build in a second make, once the libraries exist.

PARALLEL = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

# They need no server, and wait for little.
QUICK_FILES := $(patsubst %,tests/e2e/%.bats,audit-log check daemon files hostile-worker manual paths \
	places privilege restricted-hosts run store-commands stored-formats strangers upgrade usage)

.PHONY: demo check test check-programs test-programs

demo: ## Install what is missing, build, and show a secret rotated and a bad one taken back
	@tests/setup build
	@$(MAKE) $(PARALLEL) all
	@docs/examples/demo $(BUILD)

check: ## Install what is missing, and run the quick tests
	@tests/setup test
	@$(MAKE) $(PARALLEL) PLAIN=1 check-programs
	@PLAIN=1 $(WITH_SERVERS) tests/run $(BUILD) $(QUICK_FILES)

test: ## Install what is missing, and run every test
	@tests/setup test
	@$(MAKE) $(PARALLEL) test-programs
	@$(WITH_SERVERS) tests/run $(BUILD)

.SECONDEXPANSION:
check-programs: $$(filter $(BUILD)/obj/%,$$(UNIT_PROGRAMS)) $$(E2E_PROGRAMS)
test-programs: $$(UNIT_PROGRAMS) $$(FUZZ_REPLAYS) $$(E2E_PROGRAMS)
