#include "backend/base/json_fold.h"

#include "backend/base/text.h"

#include <string.h>

#define LONGEST_FOLDED 1024
/* For the punctuation of a key or a value, or its digits. */
#define EACH_PART 4

/* json_write() would replace what is not UTF-8. */
static bool text_fits(const char *text, size_t len, size_t *room)
{
	if (len + EACH_PART > *room)
		return false;
	*room -= len + EACH_PART;
	return text_is_utf8(text, len);
}

/* Takes from `*room` about the length of its text, and stops once that is used up. */
static bool fits(json_t *value, size_t *room)
{
	json_t *member;
	const char *key;
	size_t at;

	json_array_foreach(value, at, member)
		if (!fits(member, room))
			return false;
	json_object_keylen_foreach(value, key, at, member)
		if (!text_fits(key, at, room) || !fits(member, room))
			return false;
	return text_fits(json_string_value(value), json_string_length(value), room);
}

json_t *json_fold(json_t *value)
{
	size_t room = LONGEST_FOLDED;

	json_incref(value);
	return (json_is_object(value) || json_is_array(value)) && fits(value, &room)
		       ? json_written(value)
		       : value;
}

json_t *json_unfold(json_t *value)
{
	const char *text = json_digits(value);
	struct err ignored;

	return text ? json_parse(text, strlen(text), &ignored) : json_incref(value);
}
