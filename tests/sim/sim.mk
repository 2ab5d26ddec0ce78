# The simulator, and copies of it that each have one known bug put in, which it must catch.

SIM_SOURCES := $(wildcard tests/sim/*.c) tests/unit/model_server.c tests/unit/model_records.c
SIM_OBJECTS := $(call objects,$(BUILD)/obj,$(SIM_SOURCES))
SIM_ARGUMENTS := tests/sim/tasks.hcl
DAYS ?= 1000
HOSTS ?= 1000

# A bug is a source file, a sed script, and the promise that it breaks.
SIM_BUGS := double-fetch dying-token unbound-child shared-places kept-output unchecked-draft \
	shared-turn no-way-back
double-fetch_FILE := backend/lease/secret_control.c
double-fetch_EDIT := s/secret = map_get_str(&secrets->by_key, query->key)/secret = NULL/
double-fetch_BREAKS := 1
dying-token_FILE := backend/lease/secret_fetch.c
dying-token_EDIT := s/lease_bound(lease), margin/NULL, margin/
dying-token_BREAKS := 3
unbound-child_FILE := backend/lease/lease.c
unbound-child_EDIT := s/= reply->outlives_login/= request->query.kind == QUERY_WRITE/
unbound-child_BREAKS := 9
shared-places_FILE := backend/lease/queue_dispatch.c
shared-places_EDIT := s/return load.open < limit.open && .*/return load.open < 12;/
shared-places_BREAKS := [345]
kept-output_FILE := fs/task/access.c
kept-output_EDIT := s/if (!was->directory_mode)/if (true)/
kept-output_BREAKS := 6
unchecked-draft_FILE := fs/task/candidate.c
unchecked-draft_EDIT := s/= report->verdict.kind ? culprit : NULL/= NULL/
unchecked-draft_BREAKS := 11
shared-turn_FILE := fs/task/group.c
shared-turn_EDIT := s/TAILQ_INSERT_TAIL/TAILQ_INSERT_HEAD/
shared-turn_BREAKS := 11
no-way-back_FILE := fs/task/going_back.c
no-way-back_EDIT := s/(notifier->line || notifier->away_until)/notifier->line/
no-way-back_BREAKS := 11

.PHONY: sim sim-seed sim-load sim-programs

test-programs: sim-programs
sim-programs: $(BUILD)/obj/sim $(BUILD)/san/sim $(SIM_BUGS:%=$(BUILD)/bugs/%)

sim: sim-programs $(SIM_BUGS:%=sim-catches-%) ## Simulate DAYS=1000 days of faults, from seed SEED=1 on
	@$(BUILD)/obj/sim $(SIM_ARGUMENTS) days $(DAYS) $(SEED)
	@$(BUILD)/san/sim $(SIM_ARGUMENTS) days 50 $(SEED)

sim-seed: $(BUILD)/san/sim ## Tell all that happens in the simulation of SEED
	@$< $(SIM_ARGUMENTS) seed $(SEED)

sim-load: $(BUILD)/obj/sim ## Simulate the requests that HOSTS=1000 hosts send to a Vault that is sealed for MINUTES=10
	@$< $(SIM_ARGUMENTS) load $(HOSTS) $(MINUTES)

sim-catches-%: $(BUILD)/bugs/%
	@printf 'with the bug %s, ' $*
	@$< $(SIM_ARGUMENTS) days $(DAYS) | grep 'promise $($*_BREAKS) is broken' || \
		{ echo "the simulator did not find promise $($*_BREAKS) broken"; exit 1; }

$(BUILD)/obj/sim: $(SIM_OBJECTS) $(BUILD)/obj/libleasefs.a
	@$(CC) $(CFLAGS) $(LINK_FLAGS) $(LDFLAGS) -o $@ $^ $(LIBRARY_LIBS)

$(BUILD)/san/sim: $(call objects,$(BUILD)/san,$(SIM_SOURCES)) $(BUILD)/san/libleasefs.a
	@$(CC) $(SANITIZERS) $(LINK_FLAGS) -o $@ $^ $(LIBRARY_LIBS)

# The edited copy comes before the archive, so it takes the place of the real file.
$(SIM_BUGS:%=$(BUILD)/bugs/%): $(BUILD)/bugs/%: $(SIM_OBJECTS) $(BUILD)/obj/libleasefs.a tests/sim/sim.mk
	@mkdir -p $(@D)
	@sed '$($*_EDIT)' $($*_FILE) >$@.c
	@if cmp -s $@.c $($*_FILE); then echo "the bug $* no longer fits $($*_FILE)"; exit 1; fi
	@$(CC) $(LANGUAGE) $(CFLAGS) $(LINK_FLAGS) $(LDFLAGS) -o $@ $@.c $(filter-out %.mk,$^) $(LIBRARY_LIBS)
