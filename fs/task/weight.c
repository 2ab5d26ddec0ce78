#include "fs/task/weight.h"

#include "backend/base/limits.h"
#include "backend/base/map.h"

#include <string.h>

#define BLOCK_BYTES 1024
/* As on a disk: more than its memory, since every publication walks through it. */
#define DIRECTORY_BYTES 4096
#define FILE_BYTES 256
#define USE_BYTES 256
#define SECRET_BYTES 2048

size_t weight_of_json(const json_t *json)
{
	size_t weight = json ? WEIGHT_OF_JSON_VALUE + 2 * json_string_length(json) : 0, at;
	const json_t *member;
	const char *key;

	json_array_foreach(json, at, member)
		weight += weight_of_json(member);
	json_object_keylen_foreach((json_t *)json, key, at, member)
		weight += 2 * at + weight_of_json(member);
	return weight;
}

size_t weight_of_spec(const struct task_spec *spec)
{
	size_t weight = weight_of_json(spec->json) + spec->block_count * BLOCK_BYTES;
	struct map directories = { 0 };

	for (size_t i = 0; i < spec->block_count && weight <= LIMIT_SANDBOX_HELD_BYTES; i++) {
		const char *name = spec->blocks[i].name;

		weight += spec->blocks[i].is_file ? 0 : DIRECTORY_BYTES;
		for (const char *slash = name; (slash = strchr(slash + 1, '/'));)
			if (!map_put(&directories, name, (size_t)(slash - name), &directories))
				weight += DIRECTORY_BYTES;
	}
	map_clear(&directories, NULL);
	return weight;
}

size_t weight_of_use(const struct query *query)
{
	return USE_BYTES + 2 * strlen(query->key);
}

size_t weight_of_secret(const struct query *query)
{
	return SECRET_BYTES + 4 * strlen(query->key);
}

size_t weight_of_output(const struct output *output)
{
	return output ? output_size(output) + output->file_count * FILE_BYTES : 0;
}
