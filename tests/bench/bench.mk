# Benchmarks: docs/performance.md has the method.

BENCH_PARTS := $(patsubst tests/bench/parts/%.bash,%,$(sort $(wildcard tests/bench/parts/*.bash)))
BENCH_TOOLS := $(patsubst tests/bench/%.c,$(BUILD)/bench/%,$(wildcard tests/bench/*.c))

$(BUILD)/bench/%: $(BUILD)/obj/tests/bench/%.o
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) $(LINK_FLAGS) $(LDFLAGS) -o $@ $^

.PHONY: bench
bench: ## Measure leasefs beside Vault Agent; bench-PART runs one part

bench $(addprefix bench-,$(BENCH_PARTS)):
	@tests/setup bench
	@$(MAKE) $(PARALLEL) -s all $(BUILD)/obj/sim $(BENCH_TOOLS) $(addprefix $(BUILD)/tools/,db-task http-service http-load)
	@$(WITH_SERVERS) tests/bench/run $(BUILD) $(if $(filter bench,$@),$(BENCH_PARTS),$(@:bench-%=%))
