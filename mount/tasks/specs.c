#include "mount/tasks/specs.h"

struct task_spec **specs_decode(const json_t *tasks, struct err *err)
{
	struct task_spec **specs = xcalloc(json_array_size(tasks) + 1, sizeof(*specs));

	for (size_t i = 0; i < json_array_size(tasks); i++) {
		specs[i] = task_spec_decode(json_array_get(tasks, i), err);
		if (!specs[i]) {
			specs_free(specs);
			return NULL;
		}
	}
	return specs;
}

void specs_free(struct task_spec **specs)
{
	for (size_t i = 0; specs && specs[i]; i++)
		task_spec_free(specs[i]);
	free(specs);
}
