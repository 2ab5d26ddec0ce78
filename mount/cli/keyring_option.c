#include "mount/cli/keyring_option.h"

#include "mount/cli/command.h"
#include "mount/start/lists.h"

struct keyring *keyring_from_option(const char *key_file)
{
	if (!key_file)
		key_file = getenv("LEASEFS_KEY_FILE");
	/* A daemon follows the keyring's note of it. */
	if (key_file && *key_file)
		lists_remember_key_file(command_state_dir(), key_file);
	return keyring_new(command_state_dir(), key_file && *key_file ? key_file : NULL);
}
