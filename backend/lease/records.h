/*
 * Where the engine and the tasks keep what must outlive the worker: named JSON objects. The daemon
 * backs this with the keeper's memory and sealed files, the simulator with a model. Loop thread.
 *
 * A name is at most 96 of [a-z0-9-], starts with its kind ("secret-", "login-", "task-") and tells
 * nothing secret. A record has a "format" number. Its times are on the boot clock of its writer.
 */
#pragma once

#include "backend/base/clock.h"
#include "backend/base/json.h"

struct records {
	/* A successor worker sees it at once, the disk soon. Returns its ticket. */
	uint64_t (*put)(struct records *records, const char *name, json_t *record);
	void (*remove)(struct records *records, const char *name);
	/*
	 * Asks that everything up to `ticket` be synced now. engine_records_settled() follows,
	 * never from inside this call, once it is on disk, or the write has failed or takes too
	 * long.
	 */
	void (*sync)(struct records *records, uint64_t ticket);
};

/* A record as it is read back. */
struct stored_record {
	const char *name;
	json_t *json;
	msec_t shift; /* add it to the record's times: not 0 after a reboot */
	bool cold;    /* it came from the disk, so whoever pinned something has lost the pin */
};
