# `make help` lists the targets.

VERSION := 0.1.0
BUILD ?= build

LIBRARIES := fuse3 libcurl jansson libsodium libssl libcrypto libpcre2-8 libseccomp yaml-0.1
# Expanded on use, so that `make demo` and `make test` can install the libraries first.
LIBRARY_CFLAGS = $(eval LIBRARY_CFLAGS := $(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(LIBRARIES))))$(LIBRARY_CFLAGS)
LIBRARY_LIBS = $(shell pkg-config --libs $(LIBRARIES)) -lm

CFLAGS ?= -O2 -g
# .ci/run sets WERROR=-Werror. A newer compiler's new warning should not stop anybody else.
LANGUAGE = -std=c11 -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -DFUSE_USE_VERSION=35 \
	-DLEASEFS_VERSION='"$(VERSION)"' -I. $(LIBRARY_CFLAGS)
WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wvla -Wstrict-prototypes \
	-Wmissing-prototypes $(WERROR)
HARDENING := -fPIE -fstack-protector-strong -fstack-clash-protection -ffunction-sections
FORTIFY := -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2
SANITIZERS := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
LINK_FLAGS := -pthread -Wl,-z,relro,-z,now,-z,noexecstack,--as-needed,--gc-sections

MAINS := mount/cli/main.c mount/notify/main.c mount/runtime/main.c
# The allocator wrapper is named on link lines: from an archive, any call to free() would pull it in.
WIPE := backend/base/wipe.c
SOURCES := $(filter-out $(MAINS) $(WIPE),$(sort $(shell find backend fs mount -name '*.c')))

objects = $(patsubst %.c,$(1)/%.o,$(2))
# What the compiler said stays beside the object, so that .ci/run knows which to compile again.
compile = $(CC) $(LANGUAGE) $(WARNINGS) $(1) -MMD -MP -c -o $@ $< 2>$@.warnings; \
	status=$$?; cat $@.warnings >&2; exit $$status

.PHONY: all sanitized clean help
.DELETE_ON_ERROR:
.SECONDARY:

all: $(BUILD)/leasefs $(BUILD)/leasefs-notify $(BUILD)/leasefs-runtime ## Build the three programs

sanitized: $(BUILD)/san/leasefs ## Build leasefs under AddressSanitizer and UBSan

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	@echo "  CC  $<"
	@$(call compile,$(HARDENING) $(CPPFLAGS) $(FORTIFY) $(CFLAGS))

$(BUILD)/san/%.o: %.c
	@mkdir -p $(@D)
	@echo "  CC  $< (sanitized)"
	@$(call compile,$(SANITIZERS))

$(BUILD)/obj/libleasefs.a: $(call objects,$(BUILD)/obj,$(SOURCES))
$(BUILD)/san/libleasefs.a: $(call objects,$(BUILD)/san,$(SOURCES))
$(BUILD)/obj/libleasefs.a $(BUILD)/san/libleasefs.a:
	@rm -f $@
	@$(AR) qcs $@ $^

$(BUILD)/leasefs: $(call objects,$(BUILD)/obj,mount/cli/main.c $(WIPE)) $(BUILD)/obj/libleasefs.a
	@echo "  LD  $@"
	@$(CC) $(CFLAGS) -pie $(LINK_FLAGS) $(LDFLAGS) -o $@ $^ $(LIBRARY_LIBS)

$(BUILD)/san/leasefs: $(call objects,$(BUILD)/san,mount/cli/main.c) $(BUILD)/san/libleasefs.a
	@echo "  LD  $@"
	@$(CC) $(SANITIZERS) $(LINK_FLAGS) -o $@ $^ $(LIBRARY_LIBS)

$(BUILD)/leasefs-notify $(BUILD)/leasefs-runtime: $(BUILD)/leasefs-%: $(BUILD)/obj/mount/%/main.o $(BUILD)/obj/libleasefs.a
	@echo "  LD  $@"
	@$(CC) $(CFLAGS) -static-pie $(LINK_FLAGS) $(LDFLAGS) -o $@ $(patsubst %.ld,-T %.ld,$^) -ljansson

$(BUILD)/leasefs-notify: mount/notify/layout.ld

clean: ## Remove everything that was built
	rm -rf $(BUILD)

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

include $(wildcard tests/*.mk tests/*/*.mk packaging/*.mk)
-include $(wildcard $(addprefix $(BUILD)/,obj/*/*/*.d obj/*/*/*/*.d san/*/*/*.d san/*/*/*/*.d))
