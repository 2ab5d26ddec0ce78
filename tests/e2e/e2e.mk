# End-to-end tests: bats files on the harness in lib/. Each tools/NAME.c becomes a program on
# their PATH; it may use the product's modules, its libraries and libpq.

E2E_FILES := $(wildcard tests/e2e/*.bats)
E2E_TOOLS := $(patsubst tests/e2e/tools/%.c,$(BUILD)/tools/%,$(wildcard tests/e2e/tools/*.c))
E2E_PROGRAMS := $(BUILD)/leasefs $(if $(PLAIN),,$(BUILD)/san/leasefs) $(E2E_TOOLS) \
	$(BUILD)/leasefs-notify $(BUILD)/leasefs-runtime
PQ_CFLAGS = $(patsubst -I%,-isystem %,$(shell pkg-config --cflags libpq))
WITH_SERVERS := PATH="$$PATH:$$(tests/setup --path)"

$(BUILD)/obj/tests/e2e/tools/%.o: WARNINGS += $(PQ_CFLAGS)

$(BUILD)/tools/%: $(BUILD)/obj/tests/e2e/tools/%.o $(BUILD)/obj/libleasefs.a
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) $(LINK_FLAGS) $(LDFLAGS) -o $@ $^ $(LIBRARY_LIBS) -lpq

.PHONY: e2e
e2e: $(E2E_PROGRAMS) ## Run the end-to-end tests; e2e-NAME runs one file, FILTER=REGEX some tests
	@$(WITH_SERVERS) tests/e2e/run $(BUILD) $(E2E_FILES)

e2e-%: tests/e2e/%.bats $(E2E_PROGRAMS)
	@$(WITH_SERVERS) tests/e2e/run $(BUILD) $<

RELEASE := f632aa5

.PHONY: upgrade-check
upgrade-check: $(E2E_PROGRAMS) ## Upgrade from the last release, which is built from git's history
	@rm -rf build/release && mkdir -p build/release && git archive $(RELEASE) | tar -xC build/release
	@$(MAKE) -s -C build/release BUILD=build all
	@$(WITH_SERVERS) tests/e2e/run $(BUILD) tests/e2e/release/*.bats

-include $(wildcard $(BUILD)/obj/tests/e2e/tools/*.d)
