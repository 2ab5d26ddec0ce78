#include "mount/cli/keyring_option.h"

#include "mount/cli/command.h"

struct keyring *keyring_from_option(const char *key_file)
{
	if (!key_file)
		key_file = getenv("LEASEFS_KEY_FILE");
	return keyring_new(command_state_dir(), key_file && *key_file ? key_file : NULL);
}
