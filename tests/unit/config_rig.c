#include "tests/unit/config_rig.h"

struct task_spec *spec_round_trip(const json_t *task, struct err *err)
{
	AUTO_BUF struct buf stored = { 0 };
	AUTO_JSON json_t *loaded = NULL;

	json_write(&stored, task);
	loaded = json_parse(stored.data, stored.len, err);
	if (json_equal(loaded, task))
		return task_spec_decode(loaded, err);
	err_set(err, "storing changed the task");
	return NULL;
}
