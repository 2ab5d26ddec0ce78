/* Files that a template writes beside its own. */
#include "fs/template/functions.h"

const struct function functions_write[] = {
	{ 0 },
};
