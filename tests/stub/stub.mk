# leasefs with one more provider, added as docs/architecture.md says: a file, stub.c, and a row.

STUB := $(BUILD)/stub
STUB_LIST := $(STUB)/include/backend/provider/list.h

$(STUB_LIST): backend/provider/list.h
	@mkdir -p $(@D)
	@{ cat $<; echo 'PROVIDER(PROVIDER_STUB, stub_type)'; } >$@

$(STUB)/%.o: %.c $(STUB_LIST)
	@mkdir -p $(@D)
	@echo "  CC  $< (with the stub provider)"
	@$(CC) -iquote $(STUB)/include $(LANGUAGE) $(WARNINGS) $(SANITIZERS) -O0 -MMD -MP -c -o $@ $<

$(STUB)/leasefs: $(call objects,$(STUB),mount/cli/main.c $(SOURCES) tests/stub/stub.c)
	@$(CC) $(SANITIZERS) $(LINK_FLAGS) -o $@ $^ $(LIBRARY_LIBS)

e2e e2e-new-provider test-programs: $(STUB)/leasefs

-include $(wildcard $(STUB)/*/*/*.d $(STUB)/*/*/*/*.d)
