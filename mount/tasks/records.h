/*
 * The daemon's records. Each is in the arena from the moment it is put, which is all that a
 * successor worker needs, and is copied to sealed files in the background. Loop thread.
 */
#pragma once

#include "backend/lease/records.h"
#include "backend/store/state.h"

/* The configuration in force. It is kept in memory only. */
#define RECORD_CONFIG "config"

/* For a new daemon's first worker, before records_load(): replaces every record that is kept in
 * memory only. */
void records_seed(const json_t *config);

/* Finds the records that the last worker left. */
void records_load(void);
/*
 * Starts using `state`, which is NULL under persist = false, and reads it if no worker has yet.
 * `settled` is the answer to a sync: see records.h.
 */
int records_start(struct state *state, void (*settled)(uint64_t ticket), struct err *err);

struct records *records_interface(void);
void records_put_in_memory(const char *name, const json_t *record);
/* `json` is NULL if there is none; otherwise the caller frees it. */
struct stored_record records_get(const char *name);
bool records_has(const char *name);
/* The names that start with `prefix`, then NULL. The caller frees them with records_free_names().
 */
char **records_names(const char *prefix);
void records_free_names(char ***names);

/* Takes in a record that is on the disk already, as state_load() gives it. False if malformed. */
bool records_take_in(const char *name, const struct buf *sealed_content);

/* Syncs all that was put or removed so far, and returns the ticket to wait for. */
uint64_t records_sync_all(void);
/* The last ticket that a sync has answered. */
uint64_t records_settled(void);
/* Starts writing all that is unwritten; returns whether that is done, or has just failed. */
bool records_flush(void);
