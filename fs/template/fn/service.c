/* Service discovery. */
#include "fs/template/functions.h"

const struct function functions_service[] = {
	{ 0 },
};
