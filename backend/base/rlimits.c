#include "backend/base/rlimits.h"

#include "backend/base/limits.h"

#include <pthread.h>
#include <stdint.h>
#include <sys/resource.h>

/* The threads that even one task starts. Each one's stack counts in full, however little is used.
 */
#define FEWEST_THREADS 5

static const struct row {
	int resource;
	const char *name;
	rlim_t unit, least;
	bool has_stacks;
} rows[] = {
	{ RLIMIT_AS, "address space (ulimit -v, LimitAS)", 1024, 96 * MIB, true },
	{ RLIMIT_DATA, "data (ulimit -d, LimitDATA)", 1024, 8 * MIB, true },
	/* The shared memory is a file. */
	{ RLIMIT_FSIZE, "file size (ulimit -f, LimitFSIZE)", 1024, 256 * 1024UL, false },
	{ RLIMIT_NOFILE, "open files (ulimit -n, LimitNOFILE)", 1, 40, false },
};

/* The worker raises the one on open files as far as it may. */
static rlim_t limit_of(const struct row *row)
{
	struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };

	getrlimit((unsigned)row->resource, &limit);
	return row->resource == RLIMIT_NOFILE ? limit.rlim_max : limit.rlim_cur;
}

static size_t stack_size(void)
{
	pthread_attr_t defaults;
	size_t size = 0;

	pthread_attr_init(&defaults);
	pthread_attr_getstacksize(&defaults, &size);
	pthread_attr_destroy(&defaults);
	return size;
}

int rlimits_check(struct err *err)
{
	for (const struct row *row = rows; row < rows + ARRAY_LEN(rows); row++) {
		rlim_t least = row->least + (row->has_stacks ? FEWEST_THREADS * stack_size() : 0);

		if (limit_of(row) < least)
			return err_set(err,
				       "the limit on %s is %ju%s, and leasefs needs at least %ju",
				       row->name, (uintmax_t)(limit_of(row) / row->unit),
				       row->unit > 1 ? " KiB" : "", (uintmax_t)(least / row->unit));
	}
	return 0;
}

void rlimits_mention(struct buf *out)
{
	for (const struct row *row = rows; row < rows + ARRAY_LEN(rows); row++)
		if (row->unit > 1 && limit_of(row) != RLIM_INFINITY)
			buf_printf(out, "; the limit on %s is %ju KiB", row->name,
				   (uintmax_t)(limit_of(row) / row->unit));
}
