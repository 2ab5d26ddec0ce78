#include "mount/config/reader.h"

#include "backend/base/limits.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { GROWTH_FACTOR = 4, LONGEST_NAME = 48 };

static void release_json(void *value)
{
	json_decref(value);
}

void reader_free(struct reader *reader)
{
	json_decref(reader->inherited);
	json_decref(reader->inherited_spec);
	json_decref(reader->env);
	json_decref(reader->files);
	map_clear(&reader->users, release_json);
	map_clear(&reader->groups, release_json);
}

int reader_fail(const struct reader *reader, struct place place, const char *format, ...)
{
	char problem[sizeof(reader->err->text)];
	va_list args;

	va_start(args, format);
	vsnprintf(problem, sizeof(problem), format, args);
	va_end(args);
	return document_fail(reader->document, place, reader->err, "%s", problem);
}

json_t *reader_expected(const struct reader *reader, const struct item *item, const char *wanted)
{
	reader_fail(reader, item->place, "%.64s must be %s", item->name, wanted);
	return NULL;
}

int reader_grow(struct reader *reader, const struct item *item, size_t len)
{
	reader->added += len;
	if (reader->added <= GROWTH_FACTOR * reader->limit)
		return 0;
	return reader_fail(reader, item->place,
			   "files and ${…} add more than the limit of %zu MiB to the configuration",
			   (size_t)(GROWTH_FACTOR * reader->limit / MIB));
}

int reader_sandbox_file(struct reader *reader, const struct item *item, const char *name,
			const char *login, struct buf *out)
{
	AUTO_FREE char *key = xasprintf("%s:%s", login ? login : "", name);

	json_object_set_new(reader->files, key,
			    json_pack("{s:s, s:s*}", "name", name, "login", login));
	if (!reader->sandbox->read(reader->sandbox->context, name, out) &&
	    !reader->file_is_absent) {
		reader_fail(reader, item->name_place, "the sandbox did not supply %s", name);
		reader->err->code = ENOENT;
		reader->file_is_absent = true;
	}
	if (out->len > reader->limit)
		return reader_fail(reader, item->name_place,
				   "%s is larger than the limit of %zu MiB", name,
				   (size_t)(reader->limit / MIB));
	return reader_grow(reader, item, out->len);
}

/* Levenshtein's distance, without case. `known` is shorter than LONGEST_NAME. */
static size_t distance(const char *given, const char *known)
{
	size_t row[LONGEST_NAME], len = strlen(known);

	for (size_t j = 0; j <= len; j++)
		row[j] = j;
	for (size_t i = 0; given[i] && i < LONGEST_NAME; i++) {
		size_t diagonal = row[0]++;

		for (size_t j = 1; j <= len; j++) {
			size_t change =
				diagonal + (tolower((unsigned char)given[i]) != known[j - 1]);
			size_t gap = 1 + (row[j] < row[j - 1] ? row[j] : row[j - 1]);

			diagonal = row[j];
			row[j] = change < gap ? change : gap;
		}
	}
	return row[len];
}

static int refuse_unknown(struct reader *reader, const struct item *member,
			  const struct schema *schema)
{
	bool is_block = member->kind == ITEM_BODY || member->kind == ITEM_LABELS;
	const char *nearest = NULL;
	size_t least = SIZE_MAX;

	for (const struct attribute *const *table = schema->tables; *table; table++) {
		for (const struct attribute *row = *table; row->name; row++) {
			size_t far = distance(member->name, row->name);

			if (far >= least || row->refusal || (row->host_only && reader->sandbox))
				continue;
			least = far;
			nearest = row->name;
		}
	}
	if (!nearest)
		return reader_fail(reader, member->name_place, "nothing can be set %s",
				   schema->where);
	return reader_fail(reader, member->name_place, "unknown %s \"%.64s\" %s; %s \"%s\"%s",
			   is_block ? "block" : "attribute", member->name, schema->where,
			   least <= 1 + strlen(nearest) / 2 ? "did you mean" : "the nearest is",
			   nearest, least <= 1 + strlen(nearest) / 2 ? "?" : "");
}

static const struct attribute *find_row(const struct schema *schema, const char *name,
					unsigned *index)
{
	*index = 0;
	for (const struct attribute *const *table = schema->tables; *table; table++)
		for (const struct attribute *row = *table; row->name; row++, ++*index)
			if (*row->name == *name && streq(row->name, name))
				return row;
	return NULL;
}

static int read_member(struct reader *reader, const struct item *member,
		       const struct attribute *row, json_t *out)
{
	AUTO_JSON json_t *value = NULL;

	if (row->host_only && reader->sandbox)
		return reader_fail(reader, member->name_place, "%s: a sandbox cannot name %s",
				   row->name, row->host_only);
	if (row->refusal)
		return reader_fail(reader, member->name_place, "%s: %s", row->name, row->refusal);
	if (!row->convert)
		return 0;
	value = row->convert(reader, member);
	if (value && !json_is_null(value) && !streq(row->key, ""))
		json_object_set(out, row->key ? row->key : row->name, value);
	return value ? 0 : -1;
}

int reader_body(struct reader *reader, const struct item *body, const struct schema *schema,
		json_t *out)
{
	uint64_t seen = 0;

	for (const struct item *member = body->first; member; member = member->next) {
		unsigned index;
		const struct attribute *row = find_row(schema, member->name, &index);

		if (!row && !streq(member->name, "//"))
			return refuse_unknown(reader, member, schema);
		if (!row || member->kind == ITEM_NULL)
			continue;
		if (seen >> index & 1 && !row->repeats)
			return reader_fail(reader, member->name_place,
					   "%s is already set on line %u", row->name,
					   item_find(body, row->name)->name_place.line);
		seen |= (uint64_t)1 << index;
		if (read_member(reader, member, row, out) < 0)
			return -1;
	}
	return 0;
}

const struct item *reader_only_body(struct reader *reader, const struct item *item)
{
	if (item->kind == ITEM_LIST && item->first && !item->first->next)
		item = item->first;
	if (item->kind == ITEM_MAP || item->kind == ITEM_BODY)
		return item;
	if (item->kind == ITEM_LABELS)
		reader_fail(reader, item->place, "%.64s takes no label here", item->name);
	else
		reader_expected(reader, item, "a block: { … }");
	return NULL;
}

json_t *reader_block(struct reader *reader, const struct item *item, const struct schema *schema)
{
	const struct item *body = reader_only_body(reader, item);
	AUTO_JSON json_t *out = json_object();

	return body && reader_body(reader, body, schema, out) == 0 ? json_incref(out) : NULL;
}

static int read_each(struct reader *reader, const struct item *item, bool labelled,
		     block_reader *read, void *context)
{
	if (item->kind == ITEM_LIST) {
		for (const struct item *element = item->first; element; element = element->next)
			if (read_each(reader, element, labelled, read, context) < 0)
				return -1;
		return 0;
	}
	if (!labelled)
		return reader_only_body(reader, item) ? read(reader, item, context) : -1;
	if (item->kind != ITEM_LABELS && item->kind != ITEM_MAP)
		return reader_fail(reader, item->name_place, "%s needs a label: %s \"NAME\" { … }",
				   item->name, item->name);
	for (const struct item *body = item->first; body; body = body->next)
		if (!item_is_ignored(body) && read_each(reader, body, false, read, context) < 0)
			return -1;
	return 0;
}

int reader_each(struct reader *reader, const struct item *parent, const char *type, bool labelled,
		block_reader *read, void *context)
{
	for (const struct item *member = parent->first; member; member = member->next)
		if (streq(member->name, type) && !item_is_ignored(member) &&
		    read_each(reader, member, labelled, read, context) < 0)
			return -1;
	return 0;
}

int reader_require(struct reader *reader, const struct item *body, const char *name,
		   const char *owner)
{
	if (item_find(body, name))
		return 0;
	return reader_fail(reader, body->name_place, "%s needs %s", owner, name);
}

int reader_exclusive(struct reader *reader, const struct item *body, const char *const *names)
{
	const struct item *first = NULL;

	for (; *names; names++) {
		const struct item *found = item_find(body, *names);

		if (found && first)
			return reader_fail(reader, found->name_place, "set %s or %s, not both",
					   first->name, found->name);
		first = found ? found : first;
	}
	return 0;
}
