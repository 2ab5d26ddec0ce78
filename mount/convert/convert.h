/*
 * Turns a configuration of Vault Agent or consul-template into one of leasefs; docs/migrating.md
 * says what becomes of each setting. It touches neither the disk nor the network.
 *
 *   convert   takes the input through the rest, in the order of the output
 *   keys      the input as a flat list of settings, and `values` their types
 *   left      why a setting cannot move
 *   servers   addresses and TLS, and `login` the login to Vault
 *   files     a sink, and where its file or a template's goes
 *   template  a template or an env_template, and `command` what its change sets off
 *   comments  the input's own, above its blocks
 *   start     what to start
 *   hcl       writes the output
 */
#pragma once

#include "backend/base/buf.h"
#include "backend/base/err.h"

#include <sys/stat.h>

struct convert_options {
	const char *file; /* the input's name */
	const char *task; /* one that convert_is_task_name() takes, or NULL for the file's */
	/* Appends a template's source. */
	int (*read)(const char *path, struct buf *out, struct err *err);
	/* As stat(2), of a destination: the Agent keeps the mode and owner of a file that is there.
	 */
	int (*stat)(const char *path, struct stat *status);
};

struct convert_result {
	struct buf config;
	struct buf report; /* lines for people, each ended by NUL; they quote no value but a path */
	size_t moved, left; /* templates and sinks */
};

/* Whether it can name a task, a file and a systemd unit's instance without quoting. */
bool convert_is_task_name(const char *name);

/* `result` starts zeroed, and the caller frees its buffers. It fails on bad syntax or a bad value.
 */
int convert_config(const char *text, size_t len, const struct convert_options *options,
		   struct convert_result *result, struct err *err);
