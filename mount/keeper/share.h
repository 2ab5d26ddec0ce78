/*
 * Opens root's state directory to the worker. Every file keeps its owner and gains the worker's
 * group, so a root process of any release can go on using it, and this can be cut short at any
 * point and done again. control/, files/ and the log stay root's alone.
 */
#pragma once

#include "mount/keeper/confine.h"

/* It first makes the part `wanted`, unless that is "". */
int share_state(const char *state_dir, const struct account *account, const char *wanted,
		struct err *err);
