# Static checks. clang-tidy leaves a stamp per file, so it looks again only at what changed.

TREE := backend fs mount tests packaging docs .ci
C_FILES = $(shell find $(wildcard $(TREE)) -name '*.[ch]' | sort)
SCRIPTS = $(shell find $(wildcard $(TREE)) -name corpus -prune -o -type f -print | sort | xargs awk \
	'FILENAME ~ /\.(bats|bash|sh)$$/ || /^\043!.*\/(ba)?sh$$/ { print FILENAME } { nextfile }')
LINTS := lint-size lint-circles lint-format lint-includes lint-self lint-shell lint-man lint-tidy

.PHONY: format lint $(LINTS)

format: ## Format the C files
	@clang-format -i $(C_FILES)

lint: ## Check the format, the structure, scripts, man pages, and run clang-tidy
	@tests/setup lint
	@$(MAKE) $(PARALLEL) --keep-going --output-sync $(LINTS)

lint-format:
	@clang-format --dry-run -Werror $(C_FILES)

structure_check = awk -f tests/lint/folders.awk -f tests/lint/$(1).awk tests/lint/folders

lint-includes:
	@$(call structure_check,includes) $(filter-out tests/% docs/%,$(C_FILES))

lint-circles: $(call objects,$(BUILD)/obj,$(SOURCES) $(MAINS))
	@nm -APg $^ >$(BUILD)/symbols
	@sed 's|^$(BUILD)/obj/||' $(BUILD)/symbols | $(call structure_check,circles) -

lint-self:
	@tests/lint/test

# So that an auditor can read it in a day.
lint-size:
	@test "$$(cat mount/keeper/* mount/ipc/* | wc -l)" -lt 4500 || \
		{ echo "mount/keeper and mount/ipc must stay under 4,500 lines together"; exit 1; }

lint-shell:
	@shellcheck $(SCRIPTS)

lint-man:
	@find docs -name "*.[1-8]" -exec mandoc -T lint -W warning {} +

lint-tidy: $(patsubst %.c,$(BUILD)/tidy/%.ok,$(filter %.c,$(C_FILES)))

$(BUILD)/tidy/%.ok: %.c .clang-tidy
	@mkdir -p $(@D)
	@echo "  TIDY  $<"
	@$(CC) $(LANGUAGE) $(PQ_CFLAGS) -MM -MP -MT $@ -MF $(@:.ok=.d) $<
	@clang-tidy --quiet $< -- $(LANGUAGE) $(PQ_CFLAGS) -fno-caret-diagnostics
	@touch $@

-include $(wildcard $(BUILD)/tidy/*/*/*.d $(BUILD)/tidy/*/*/*/*.d)
