/* What `leasefs store` and `leasefs keyring` share: how they find the keyring. */
#pragma once

#include "backend/store/keyring.h"

#define KEYRING_OPTIONS_HELP                                                                       \
	"  --key-file FILE  the file that wraps the keyring (or LEASEFS_KEY_FILE); its path\n"     \
	"                   is remembered after the first use\n"                                   \
	"  --state-dir DIR  the state directory (or LEASEFS_STATE_DIR)\n"

/* `key_file` is the option's value, or NULL. */
struct keyring *keyring_from_option(const char *key_file);
