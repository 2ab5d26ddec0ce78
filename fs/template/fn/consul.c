/* Consul's key-value store. */
#include "fs/template/functions.h"

const struct function functions_consul[] = {
	{ 0 },
};
