/* HCL 1 has many spellings of one thing: blocks, maps, lists of maps and labels. Here they are one.
 */
#include "mount/convert/conversion.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

static void add_members(struct conversion *conversion, struct keys *keys, const char *prefix,
			const struct item *body);

/* Whether it holds only objects, as a list of blocks or a map of labels does. */
static bool holds_blocks(const struct item *item)
{
	if (item->kind < ITEM_LIST)
		return false;
	for (const struct item *member = item->first; member; member = member->next) {
		const struct item *inner = member->kind == ITEM_LIST ? member->first : member;

		if (!inner || !item_is_object(inner) || !strcasecmp(member->name, "config"))
			return false;
	}
	return item->first;
}

static void add_key(struct keys *keys, const char *path, const struct item *item)
{
	struct key *key = PUSH(keys->at, keys->count);

	snprintf(key->path, sizeof(key->path), "%s", path);
	key->item = item;
}

static void add_label(struct conversion *conversion, struct keys *keys, const char *path,
		      const struct item *body)
{
	struct item *label = pool_alloc(&conversion->document->memory, sizeof(*label));

	*label = (struct item){ .name = "a label",
				.text = body->name,
				.len = (unsigned)strlen(body->name),
				.kind = ITEM_STRING,
				.name_place = body->name_place,
				.place = body->name_place };
	add_key(keys, path, label);
}

static void add_method(struct conversion *conversion, struct keys *keys, const struct item *item)
{
	if (holds_blocks(item)) {
		for (const struct item *inner = item->first; inner; inner = inner->next)
			add_method(conversion, keys, inner);
		return;
	}
	if (strcasecmp(item->name, "method") != 0)
		add_label(conversion, keys, METHOD "type", item);
	add_members(conversion, keys, METHOD, item);
}

static bool names_blocks(const char *path, const char *type)
{
	return streq(path, type) || streq(str_after(path, type), "s");
}

static bool stays_whole(const char *path)
{
	return names_blocks(path, "template") || names_blocks(path, "env_template") ||
	       names_blocks(path, "auto_auth.sink") || left_has_reason(path);
}

static void add(struct conversion *conversion, struct keys *keys, const char *path,
		const struct item *item)
{
	bool is_blocks = item->kind == ITEM_LIST && item->first && item_is_object(item->first);
	AUTO_FREE char *prefix = xasprintf("%s.", path);

	if (stays_whole(path) || !(is_blocks || item_is_object(item)))
		add_key(keys, path, item);
	else if (is_blocks)
		for (const struct item *element = item->first; element; element = element->next)
			add(conversion, keys, path, element);
	else if (streq(prefix, METHOD))
		add_method(conversion, keys, item);
	else
		add_members(conversion, keys, prefix, item);
}

static void add_members(struct conversion *conversion, struct keys *keys, const char *prefix,
			const struct item *body)
{
	if (!item_is_object(body)) {
		value_refuse(conversion, body, "a block");
		return;
	}
	for (const struct item *member = body->first; member; member = member->next) {
		struct key key;

		snprintf(key.path, sizeof(key.path), "%s%s", prefix, member->name);
		for (char *at = key.path; *at; at++)
			*at = (char)tolower((unsigned char)*at);
		if (!item_is_ignored(member))
			add(conversion, keys, key.path, member);
	}
}

void keys_read(struct conversion *conversion, struct keys *keys, const struct item *body)
{
	add_members(conversion, keys, "", body);
}

static void each_body(struct conversion *conversion, const struct item *block,
		      const struct item *item, block_writer *write)
{
	AUTO_KEYS struct keys keys = { 0 };

	if (item->kind == ITEM_LIST || holds_blocks(item)) {
		for (const struct item *inner = item->first; inner; inner = inner->next)
			each_body(conversion, block, inner, write);
		return;
	}
	/* JSON's usual form is "sinks": [{"sink": {…}}]. */
	if (item->name != block->name && !streq(item->name, "sink"))
		add_label(conversion, &keys, "type", item);
	keys_read(conversion, &keys, item);
	write(conversion, &keys, item);
}

void keys_each_block(struct conversion *conversion, const char *path, block_writer *write)
{
	for (size_t i = 0; i < conversion->top.count; i++) {
		struct key *key = &conversion->top.at[i];

		if (names_blocks(key->path, path)) {
			key->state = KEY_TAKEN;
			each_body(conversion, key->item, key->item, write);
		}
	}
}

void keys_free(struct keys *keys)
{
	free(keys->at);
}

const struct item *keys_find(const struct keys *keys, const char *path)
{
	for (size_t i = keys->count; i--;)
		if (streq(keys->at[i].path, path))
			return keys->at[i].item;
	return NULL;
}

static bool is_same(const struct item *a, const struct item *b)
{
	return a->kind < ITEM_LIST && b->kind < ITEM_LIST && streq(a->text, b->text);
}

struct key *keys_take(struct keys *keys, const char *path)
{
	struct key *last = NULL;

	for (size_t i = keys->count; i--;) {
		struct key *key = &keys->at[i];

		if (!streq(key->path, path))
			continue;
		key->state = !last || is_same(key->item, last->item) ? KEY_TAKEN : KEY_OVERRIDDEN;
		last = last ? last : key;
	}
	return last;
}

bool keys_have(const struct keys *keys, const char *prefix)
{
	for (size_t i = 0; i < keys->count; i++)
		if (str_after(keys->at[i].path, prefix))
			return true;
	return false;
}
