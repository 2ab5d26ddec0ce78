# Unit tests: one cmocka program per tests/unit/test_*.c, built plain and under the sanitizers.
# Any other C file there is shared by them.

UNIT_TESTS := $(basename $(notdir $(wildcard tests/unit/test_*.c)))
UNIT_SUPPORT := $(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c))

$(BUILD)/obj/libunit.a: $(call objects,$(BUILD)/obj,$(UNIT_SUPPORT))
$(BUILD)/san/libunit.a: $(call objects,$(BUILD)/san,$(UNIT_SUPPORT))
$(BUILD)/obj/libunit.a $(BUILD)/san/libunit.a:
	@rm -f $@
	@$(AR) qcs $@ $^

$(BUILD)/obj/test_%: $(BUILD)/obj/tests/unit/test_%.o $(call objects,$(BUILD)/obj,$(WIPE)) \
		$(BUILD)/obj/libunit.a $(BUILD)/obj/libleasefs.a
	@$(CC) $(CFLAGS) $(LINK_FLAGS) $(LDFLAGS) -o $@ $^ $(LIBRARY_LIBS) -lcmocka

$(BUILD)/san/test_%: $(BUILD)/san/tests/unit/test_%.o $(BUILD)/san/libunit.a $(BUILD)/san/libleasefs.a
	@$(CC) $(SANITIZERS) $(LINK_FLAGS) -o $@ $^ $(LIBRARY_LIBS) -lcmocka

UNIT_PROGRAMS := $(addprefix $(BUILD)/obj/,$(UNIT_TESTS)) $(addprefix $(BUILD)/san/,$(UNIT_TESTS))

# One file at a time: make unit-json
unit-%: $(BUILD)/san/test_%
	$<
