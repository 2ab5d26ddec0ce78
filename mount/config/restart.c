/* How a task's process is replaced: when the new one counts as ready, and who waits for whom. */
#include "mount/config/reader.h"

#include "backend/base/address.h"
#include "backend/base/clock.h"
#include "backend/base/limits.h"

#define READY_TIMEOUT (30 * SECOND)

static json_t *convert_url(struct reader *reader, const struct item *item)
{
	AUTO_JSON json_t *url = convert_name(reader, item);
	const char *text = json_string_value(url);
	struct address address;
	struct err why;

	if (!url || address_parse_url(&address, text, NULL, &why) == 0)
		return json_incref(url);
	reader_fail(reader, item->place, "http: %s%s", why.text,
		    str_after(text, "https://") ? "; use tcp, or a command such as curl" : "");
	return NULL;
}

static json_t *convert_tcp(struct reader *reader, const struct item *item)
{
	return convert_address(reader, item, address_parse, &(struct address){ 0 });
}

static json_t *convert_ready(struct reader *reader, const struct item *item)
{
	static const struct attribute attributes[] = {
		{ "http", .convert = convert_url },
		{ "tcp", .convert = convert_tcp },
		{ "command", .convert = convert_argv },
		{ "notify", .convert = convert_flag },
		{ "timeout", convert_timeout, .key = "timeout_ms" },
		{ 0 },
	};
	const struct item *body = reader_only_body(reader, item);
	AUTO_JSON json_t *ready = json_pack("{s:I}", "timeout_ms", (json_int_t)READY_TIMEOUT);

	if (!body ||
	    reader_body(reader, body, &(struct schema){ "in ready", { attributes } }, ready) < 0)
		return NULL;
	if (json_object_size(ready) == 2)
		return json_incref(ready);
	reader_fail(reader, item->name_place,
		    "ready %s one of http, tcp, command and notify = true",
		    json_object_size(ready) < 2 ? "needs" : "takes only");
	return NULL;
}

/* `held` has the addresses that are in `list` so far. */
static int add_listener(struct reader *reader, const struct item *item, json_t *list,
			struct address held[LIMIT_LISTENERS])
{
	size_t count = json_array_size(list);

	if (count == LIMIT_LISTENERS)
		return reader_fail(reader, item->place,
				   "listen has more than the limit of %d addresses",
				   LIMIT_LISTENERS);
	if (json_array_append_new(
		    list, convert_address(reader, item, address_parse_listen, &held[count])) < 0)
		return -1;
	for (size_t i = 0; i < count; i++)
		if (address_covers(&held[i], &held[count]) ||
		    address_covers(&held[count], &held[i]))
			return reader_fail(reader, item->place,
					   "listen: this address and number %zu in the list would "
					   "both take port %u",
					   i + 1, address_port(&held[i]));
	return 0;
}

static json_t *convert_listen(struct reader *reader, const struct item *item)
{
	AUTO_JSON json_t *list = json_array();
	struct address held[LIMIT_LISTENERS];
	bool is_list = item->kind == ITEM_LIST;

	for (item = is_list ? item->first : item; item; item = is_list ? item->next : NULL)
		if (add_listener(reader, item, list, held) < 0)
			return NULL;
	return json_array_size(list) ? json_incref(list) : json_null();
}

static json_t *convert_group(struct reader *reader, const struct item *item)
{
	if (item->kind == ITEM_BOOL)
		return reader_expected(reader, item, "a name, such as \"web\"");
	return convert_line(reader, item, LIMIT_GROUP_NAME_BYTES);
}

static json_t *convert_group_size(struct reader *reader, const struct item *item)
{
	return convert_count(reader, item, LIMIT_GROUP_SIZE);
}

static json_t *convert_restart_by(struct reader *reader, const struct item *item)
{
	static const char *const names[] = { "nomad", NULL };
	int choice = convert_choice(reader, item, names);

	return choice < 0 ? NULL : json_string(names[choice]);
}

const struct attribute restart_attributes[] = {
	{ "ready", .convert = convert_ready },
	{ "listen", .convert = convert_listen },
	{ "overlap", .convert = convert_flag },
	{ "restart_group", .convert = convert_group },
	{ "restart_group_size", .convert = convert_group_size },
	{ "restart_by", .convert = convert_restart_by },
	{ "shutdown_delay", convert_delay, .key = "shutdown_delay_ms" },
	{ 0 },
};

static bool probes_a_listener(const json_t *ready, const json_t *listen)
{
	const char *url = json_get_str(ready, "http"), *tcp = json_get_str(ready, "tcp");
	struct address probed, held;
	const json_t *text;
	struct err ignored;
	size_t i;

	if (url ? address_parse_url(&probed, url, NULL, &ignored) < 0
		: !tcp || address_parse(&probed, tcp, &ignored) < 0)
		return false;
	json_array_foreach(listen, i, text)
		if (address_parse_listen(&held, json_string_value(text), &ignored) == 0 &&
		    address_covers(&held, &probed))
			return true;
	return false;
}

/* While two processes run, the answer must be the new one's. */
static int check_overlap(struct reader *reader, const struct item *overlap, const json_t *task)
{
	const json_t *ready = json_object_get(task, "ready");

	if (json_get_bool(ready, "notify") ||
	    probes_a_listener(ready, json_object_get(task, "listen")))
		return 0;
	return reader_fail(reader, overlap->name_place,
			   "overlap needs a ready block with notify = true, or with http or tcp to "
			   "an address in listen%s",
			   !ready ? ""
			   : json_object_get(ready, "command")
				   ? ": a command cannot tell the new process from the old"
				   : ": at any other, the old process could answer for the new");
}

int restart_check(struct reader *reader, const struct item *body, const json_t *task)
{
	const struct item *item;

	if (!json_object_get(task, "restart_group") &&
	    (item = item_find(body, "restart_group_size")))
		return reader_fail(reader, item->name_place,
				   "restart_group_size needs restart_group");
	if (!json_object_get(task, "restart_by") && (item = item_find(body, "shutdown_delay")))
		return reader_fail(reader, item->name_place,
				   "shutdown_delay needs restart_by = \"nomad\"");
	return json_get_bool(task, "overlap")
		       ? check_overlap(reader, item_find(body, "overlap"), task)
		       : 0;
}
