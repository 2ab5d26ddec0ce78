/* Searching one table. It knows no family, so that a family may use it. */
#include "fs/template/functions.h"

const struct function *function_in(const struct function *table, struct str name)
{
	for (; table && table->name; table++)
		if (name.len && table->name[0] == name.data[0] && str_is(name, table->name))
			return table;
	return NULL;
}
