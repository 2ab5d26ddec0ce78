/* The `key_file` that wraps a keyring, and the note of where it was last found. Blocking. */
#pragma once

#include "backend/store/sealed.h"

/* Derives the wrapping key, and its id, from the file's bytes. */
int key_file_read(const char *path, struct key *key, struct err *err);

/* Sets `*path`, which the caller frees, to what is noted in the keyring's `dir`, or to NULL. */
int key_file_recall(const char *dir, char **path, struct err *err);
int key_file_remember(const char *dir, const char *path, struct err *err);
/* False for a pipe, or a path that means something else to each process. */
bool key_file_is_lasting(const char *path);
