/*
 * The files that a sandbox's spec names, read here for the daemon. A template is read once. A
 * credential is followed, and replaced only by one that looks whole.
 */
#pragma once

#include "backend/base/buf.h"
#include "backend/base/err.h"

/* Relative names are tried beside `spec_path`, then in the working directory. */
void supplies_open(const char *spec_path, void (*credential_changed)(void));
/* 1 if it was added, 0 if it was there, or -1. A credential may come later: that is no error. */
int supplies_add(const char *name, bool is_credential, struct err *err);
/* Appends them to a REGISTER message. Fails while a credential has never been readable. */
int supplies_write(struct buf *message, struct err *err);

enum wholeness { CREDENTIAL_WHOLE, CREDENTIAL_CUT, CREDENTIAL_DOUBTFUL };

/* Whether `next` can be all of the successor of `last`. Neither has white space around it. */
enum wholeness credential_wholeness(const char *last, const char *next);
