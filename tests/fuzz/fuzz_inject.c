/* A Nomad job's JSON. Whatever inject prints is JSON, which a second pass leaves as it is. */
#include "mount/inject/inject.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct inject_options options = { "vault.io", "jwt-nomad", .keep_vault = size % 2 };
	struct inject_result once = { 0 }, twice = { 0 };
	struct err err;

	if (inject((const char *)data, size, &options, &once, &err) == 0 &&
	    (inject(once.job.data, once.job.len, &options, &twice, &err) < 0 ||
	     !buf_equal(&once.job, &twice.job)))
		abort();
	buf_free(&once.job);
	buf_free(&once.report);
	buf_free(&twice.job);
	buf_free(&twice.report);
	return 0;
}
