#include "fs/template/run.h"

#include "backend/base/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#define WORK_PER_CLOCK_READ (64 * 1024UL)
#define WORK_PER_VALUE 64
#define FIELDS_SHOWN 24
#define NAME_SHOWN 80

struct value run_fail(struct run *run, const char *format, ...)
{
	char text[sizeof(run->err->text)];
	va_list args;

	if (run->failed)
		return VALUE_UNKNOWN;
	run->failed = true;
	run->plan_failed = streq(run->function, "writeToFile");
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	err_set(run->err, "%s", text);
	if (run->function)
		err_wrap(run->err, "%s", run->function);
	template_locate(run->template, run->at, run->err);
	return VALUE_UNKNOWN;
}

static void add_name(struct buf *out, struct str name)
{
	AUTO_FREE char *text = xmemdup(name.data, name.len < NAME_SHOWN ? name.len : NAME_SHOWN);

	text_add_printable(out, text);
}

static void add_fields(struct buf *out, const struct dict *dict)
{
	AUTO_FREE struct dict_entry **entries = dict_entries(dict);
	size_t count = dict->entries.count;

	if (count == 0 || dict->secret_keys) {
		buf_add_str(out, count ? "the other keys are part of a value, so are not shown"
				       : "there are no fields");
		return;
	}
	buf_add_str(out, "the fields are ");
	for (size_t i = 0; i < count && i < FIELDS_SHOWN; i++) {
		buf_add_str(out, i ? ", " : "");
		add_name(out, entries[i]->key.str);
	}
	if (count > FIELDS_SHOWN)
		buf_printf(out, " and %zu more", count - FIELDS_SHOWN);
}

struct value run_fail_absent(struct run *run, const struct value *absent)
{
	const struct dict *dict = absent->sought_in;
	const struct value *inner = dict && dict->kv2 ? dict_get(dict, str_of("data")) : NULL;
	AUTO_BUF struct buf name = { 0 }, rest = { 0 };

	if (absent->key->public)
		add_name(&name, absent->key->str);
	else
		buf_add_str(&name, "(a name taken from a secret)");
	if (inner && inner->kind == KIND_MAP) {
		buf_printf(&rest, "this is a KV v2 secret, so write .Data.data.%s; there ",
			   absent->key->public ? buf_str(&name) : "NAME");
		dict = inner->dict;
	}
	if (dict)
		add_fields(&rest, dict);
	else
		buf_add_str(&rest, "it was sought in nil; is a `with` missing?");
	return run_fail(run, "no field \"%s\"; %s", buf_str(&name), buf_str(&rest));
}

bool run_present(struct run *run, const struct value *value)
{
	if (value->kind == KIND_ABSENT && run->template->options.error_on_missing_key)
		run_fail_absent(run, value);
	return !run->failed;
}

bool run_is_set(struct run *run, const struct value *value)
{
	if (value->unset && !run->plan)
		run_fail(run, "%s", run->unset[value->unset - 1]);
	return !run->failed;
}

static void check_wanted(struct run *run)
{
	const struct template_input *input = run->input;

	if (input->cancelled && atomic_load(input->cancelled)) {
		run_fail(run, "the rendering was cancelled");
		run->err->code = ECANCELED;
	} else if (clock_now() > run->deadline) {
		run_fail(run, "the template ran for longer than the limit of %lld ms",
			 (long long)input->time_limit_ms);
		run->err->code = ETIMEDOUT;
		run->plan_failed = true;
	}
}

bool run_work(struct run *run, size_t bytes)
{
	run->work += bytes;
	if (run->work >= WORK_PER_CLOCK_READ && !run->failed) {
		run->work = 0;
		check_wanted(run);
	}
	return !run->failed;
}

bool run_step(struct run *run)
{
	if (++run->steps > LIMIT_TEMPLATE_STEPS)
		run_fail(run, "the template took more than the limit of 1,000,000 steps");
	return run_afford(run, 0) && run_work(run, WORK_PER_VALUE);
}

void run_forgive(struct run *run)
{
	run->failed &= !run->plan || run->plan_failed;
}

size_t run_memory(const struct run *run)
{
	return run->pool.size + run->other_memory;
}

bool run_afford(struct run *run, size_t bytes)
{
	bool sandboxed = run->memory_limit < LIMIT_TEMPLATE_MEMORY;

	if (bytes > run->memory_limit || run_memory(run) > run->memory_limit - bytes)
		run_fail(run, "the template's values need more than %s limit of %lu MiB of memory",
			 sandboxed ? "a sandbox's" : "the",
			 (sandboxed ? LIMIT_SANDBOX_RENDERING_BYTES : LIMIT_TEMPLATE_MEMORY) / MIB);
	return run_work(run, bytes);
}

bool run_fits(struct run *run, size_t len)
{
	if (len > LIMIT_FILE_BYTES)
		run_fail(run, "the output is larger than the limit of %lu MiB for a rendered file",
			 LIMIT_FILE_BYTES / MIB);
	return !run->failed;
}

bool run_visit(struct run *run, unsigned depth)
{
	if (depth > LIMIT_NESTING)
		run_fail(run, "a value's nesting is deeper than the limit of %d", LIMIT_NESTING);
	return run_work(run, WORK_PER_VALUE);
}

void run_free(struct run *run)
{
	for (struct dict *dict = run->dicts; dict; dict = dict->next_in_run)
		map_clear(&dict->entries, NULL);
	pool_free(&run->pool);
	free(run->hidden.at);
	free(run->foreign.at);
	free(run->unset);
	for (size_t i = 0; run->written && i < json_array_size(run->template->options.writes); i++)
		buf_free(&run->written[i].bytes);
	free(run->written);
}
