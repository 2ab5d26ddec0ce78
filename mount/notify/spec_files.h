/*
 * The files that a sandbox's spec names, read here for the daemon. Each is followed: a
 * credential is replaced only by one that looks whole, and a template once it has stopped changing.
 */
#pragma once

#include "backend/base/buf.h"
#include "backend/base/err.h"

/* Relative names are tried beside `spec_path`, then in the working directory. */
void spec_files_open(const char *spec_path, void (*changed)(void));
/* Appends a template, without keeping or following it. */
int spec_files_read(const char *name, struct buf *out, struct err *err);
/* 1 if it was added, 0 if it was there, or -1. A credential may come later: that is no error. */
int spec_files_add(const char *name, bool is_credential, struct err *err);
/* Appends them to a REGISTER message. Fails while a credential has never been readable. */
int spec_files_write(struct buf *message, struct err *err);

/* The daemon has accepted them as they are now. */
void spec_files_accepted(void);
/* Goes back to the last accepted templates, until a file changes. False if none differs. */
bool spec_files_take_back(void);
