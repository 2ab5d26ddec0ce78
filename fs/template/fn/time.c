/* timestamp, and the methods of a time. */
#include "fs/template/calendar.h"
#include "fs/template/fn/types.h"
#include "fs/template/functions.h"

#include <inttypes.h>

static struct value formatted(struct run *run, int64_t time_ns, struct str layout)
{
	AUTO_BUF struct buf text = { 0 };

	calendar_format(&text, time_ns, layout);
	return value_from_buf(run, &text);
}

static void describe_time(struct buf *out, const struct value *time)
{
	calendar_format(out, time->integer, str_of(LAYOUT_STRING));
}

static struct value time_format(struct run *run, const struct arguments *args)
{
	return formatted(run, args->self->integer,
			 args->count ? args->at[0].str : str_of(LAYOUT_STRING));
}

static struct value time_in_units(struct run *run UNUSED, const struct arguments *args)
{
	return value_int(&type_int64, args->self->integer / args->variant);
}

static struct value time_itself(struct run *run UNUSED, const struct arguments *args)
{
	return value_int(&type_time, args->self->integer);
}

static const struct function time_methods[] = {
	{ "Format", "s", time_format, 0, 0 },
	{ "String", "", time_format, 0, 0 },
	{ "Time", "", time_itself, 0, 0 },
	{ "UTC", "", time_itself, 0, 0 },
	{ "Unix", "", time_in_units, NS_PER_SECOND, 0 },
	{ "UnixMilli", "", time_in_units, NS_PER_MS, 0 },
	{ "UnixNano", "", time_in_units, 1, 0 },
	{ 0 },
};

/* They differ in JSON: the first is RFC 3339 there, and Nomad's a number. */
const struct type type_time = {
	.name = "time.Time", .kind = KIND_INT, .methods = time_methods, .describe = describe_time
};
const struct type type_nomad_time = { .name = "dependency.nanoTime",
				      .kind = KIND_INT,
				      .methods = time_methods,
				      .describe = describe_time };

static struct value fn_timestamp(struct run *run, const struct arguments *args)
{
	struct str layout = args->count ? args->at[0].str : str_of(LAYOUT_RFC3339);
	AUTO_BUF struct buf seconds = { 0 };

	run->output->used_time = true;
	if (!str_is(layout, "unix"))
		return formatted(run, run->input->wall_ms * NS_PER_MS, layout);
	buf_printf(&seconds, "%" PRId64, run->input->wall_ms / SECOND);
	return value_from_buf(run, &seconds);
}

const struct function functions_time[] = {
	{ "timestamp", "s?", fn_timestamp, 0, 0 },
	{ 0 },
};
