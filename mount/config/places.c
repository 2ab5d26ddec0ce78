/* Where else a block's file is to appear. The notifier sees to that: mount/notify/places.h. */
#include "mount/config/reader.h"

#include <string.h>

static json_t *convert_place(struct reader *reader, const struct item *item)
{
	AUTO_JSON json_t *path = convert_path(reader, item);
	const char *text = json_string_value(path), *last = text ? strrchr(text, '/') : NULL;

	if (text && (*text != '/' || streq(last, "/") || streq(last, "/.") || streq(last, "/..")))
		return reader_expected(reader, item, "the absolute path of a file");
	return json_incref(path);
}

static json_t *convert_places(struct reader *reader, const struct item *item)
{
	AUTO_JSON json_t *paths = convert_each(reader, item, convert_place);

	return !paths || json_array_size(paths) ? json_incref(paths) : json_null();
}

const struct attribute place_attributes[] = {
	{ "link", .convert = convert_places },
	{ "copy_to", .convert = convert_places },
	{ "placeholder", .convert = convert_flag },
	{ 0 },
};

int places_finish(struct reader *reader, const struct item *body, json_t *block)
{
	AUTO_JSON json_t *places = json_object();
	const struct item *item;

	if (json_object_get(block, "path") &&
	    ((item = item_find(body, "copy_to")) || (item = item_find(body, "placeholder"))))
		return reader_fail(
			reader, item->name_place,
			"%s takes one file, and a secret block is a directory; use link, "
			"or a template",
			item->name);
	for (const struct attribute *row = place_attributes; row->name; row++) {
		json_object_set(places, row->name, json_object_get(block, row->name));
		json_object_del(block, row->name);
	}
	return json_object_size(places) ? json_object_set(block, "places", places) : 0;
}

static int claim(struct reader *reader, const struct item *body, json_t *claimed,
		 const json_t *paths)
{
	const json_t *path;
	size_t i;

	json_array_foreach(paths, i, path) {
		if (json_object_get(claimed, json_string_value(path)))
			return reader_fail(reader, body->name_place,
					   "%.200s is already another link or copy",
					   json_string_value(path));
		json_object_set(claimed, json_string_value(path), json_true());
	}
	return 0;
}

int places_claim(struct reader *reader, const struct item *body, const json_t *block,
		 json_t *claimed)
{
	const json_t *places = json_object_get(block, "places");

	if (claim(reader, body, claimed, json_object_get(places, "link")) < 0)
		return -1;
	return claim(reader, body, claimed, json_object_get(places, "copy_to"));
}
