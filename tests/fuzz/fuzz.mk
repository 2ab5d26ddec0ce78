# Fuzzing: each fuzz_NAME.c defines LLVMFuzzerTestOneInput(), and has its seeds in corpus/NAME.
# What a run learns and finds stays in $(BUILD)/fuzz; the seeds are only read.

FUZZ_CC ?= clang
FUZZ_SECONDS ?= 60
FUZZ_TARGETS := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
# `make test` replays the seeds through replay.c, which needs no second compiler.
FUZZ_REPLAYS := $(addprefix $(BUILD)/san/replay_,$(FUZZ_TARGETS))

$(BUILD)/fuzz/%.o: %.c
	@mkdir -p $(@D)
	@echo "  CC  $< (fuzzing)"
	@$(FUZZ_CC) $(LANGUAGE) $(SANITIZERS) -fsanitize=fuzzer-no-link -MMD -MP -c -o $@ $<

$(BUILD)/fuzz/libleasefs.a: $(call objects,$(BUILD)/fuzz,$(SOURCES))
	@rm -f $@
	@$(AR) qcs $@ $^

$(BUILD)/fuzz/fuzz_%: $(BUILD)/fuzz/tests/fuzz/fuzz_%.o $(BUILD)/fuzz/libleasefs.a
	@$(FUZZ_CC) $(SANITIZERS) -fsanitize=fuzzer -pthread -o $@ $^ $(LIBRARY_LIBS)

$(BUILD)/san/tests/fuzz/%.o: WARNINGS += -Wno-missing-prototypes

$(BUILD)/san/replay_%: $(BUILD)/san/tests/fuzz/fuzz_%.o $(BUILD)/san/tests/fuzz/replay.o \
		$(BUILD)/san/libleasefs.a
	@$(CC) $(SANITIZERS) $(LINK_FLAGS) -o $@ $^ $(LIBRARY_LIBS)

.PHONY: fuzz
fuzz: ## Fuzz each parser for FUZZ_SECONDS; fuzz-NAME fuzzes one
	@tests/setup fuzz
	@$(MAKE) --no-print-directory $(addprefix fuzz-,$(FUZZ_TARGETS))

fuzz-%: $(BUILD)/fuzz/fuzz_%
	@mkdir -p $(BUILD)/fuzz/corpus/$*
	$< -max_total_time=$(FUZZ_SECONDS) -timeout=20 -verbosity=0 -print_final_stats=1 \
		-artifact_prefix=$(BUILD)/fuzz/$*- $(addprefix -dict=,$(wildcard tests/fuzz/$*.dict)) \
		$(FUZZ_FLAGS) $(BUILD)/fuzz/corpus/$* $(wildcard tests/fuzz/corpus/$*)

replay-%: $(BUILD)/san/replay_%
	$< tests/fuzz/corpus/$*/*

-include $(wildcard $(BUILD)/fuzz/*/*/*.d $(BUILD)/fuzz/*/*/*/*.d)
