#include "fs/task/fields.h"

#include "backend/base/limits.h"
#include "backend/base/text.h"

#include <linux/limits.h>
#include <sodium.h>
#include <string.h>

#define MOST_FIELDS 65536
#define FULL_CHAIN "fullchain.pem"
#define PEM_CERTIFICATE "-----BEGIN CERTIFICATE-----"
/* Leaves room within NAME_MAX for a digest and for marks against collisions. */
#define LONGEST_ENCODED 200
/* A warning names no more fields than fit in about this. */
#define LONGEST_WARNING 400

static bool is_dots(const char *key, size_t len)
{
	return (len == 1 || len == 2) && memcmp(key, "..", len) == 0;
}

static bool is_file_name(const char *key, size_t len)
{
	return len > 0 && len <= NAME_MAX && !is_dots(key, len) && !memchr(key, '/', len) &&
	       !memchr(key, '\0', len);
}

static char *file_name_of(const json_t *fields, const char *key, size_t len)
{
	struct buf name = { 0 };
	size_t at;

	if (is_file_name(key, len))
		return xmemdup(key, len);
	for (at = 0; at < len; at++) {
		/* Cut between characters, so that the name stays UTF-8. */
		if (name.len >= LONGEST_ENCODED && ((unsigned char)key[at] & 0xc0) != 0x80)
			break;
		if (key[at] == '/' || key[at] == '%' || !key[at] || is_dots(key, len))
			buf_printf(&name, "%%%02X", (unsigned char)key[at]);
		else
			buf_add_char(&name, key[at]);
	}
	if (len == 0)
		buf_add_char(&name, '%');
	/* A field that is its own file name keeps it; the encoded one gives way. */
	if (at < len || json_object_getn(fields, name.data, name.len))
		buf_printf(&name, "%%~%s", digest_bytes(NULL, key, len).hex);
	return buf_take(&name);
}

/* An object with `names` as its keys: searching a long list for each field would take minutes. */
static json_t *set_of(const json_t *names)
{
	json_t *set = json_object();
	const json_t *name;
	size_t index;

	json_array_foreach(names, index, name)
		json_object_setn_nocheck(set, json_string_value(name), json_string_length(name),
					 json_true());
	return set;
}

static bool decode_base64(struct buf *data)
{
	static const int variants[] = { sodium_base64_VARIANT_ORIGINAL,
					sodium_base64_VARIANT_ORIGINAL_NO_PADDING,
					sodium_base64_VARIANT_URLSAFE,
					sodium_base64_VARIANT_URLSAFE_NO_PADDING };
	AUTO_BUF struct buf decoded = { 0 };
	unsigned char *room = (unsigned char *)buf_reserve(&decoded, data->len);
	size_t len;

	for (size_t i = 0; i < ARRAY_LEN(variants); i++) {
		if (sodium_base642bin(room, data->len, buf_str(data), data->len, " \t\r\n", &len,
				      NULL, variants[i]) != 0)
			continue;
		buf_truncate(data, 0);
		buf_add(data, room, len);
		return true;
	}
	return false;
}

struct source_value {
	const struct block_spec *block;
	json_t *fields;
	const json_t *binary; /* the set of fields that the provider itself carries as base64 */
	const json_t *base64; /* and of those that the block decodes */
	bool is_default;
};

static int field_bytes(const struct source_value *from, const char *key, size_t len,
		       struct buf *out, struct err *err)
{
	json_write_bare(out, json_object_getn(from->fields, key, len));
	if ((json_object_getn(from->binary, key, len) && !decode_base64(out)) ||
	    (json_object_getn(from->base64, key, len) && !decode_base64(out)))
		return err_set(err, "field \"%s\" is not base64", key);
	if (out->len > LIMIT_FILE_BYTES)
		return err_set(err, "field \"%s\" is larger than the limit of %lu MiB for a file",
			       key, LIMIT_FILE_BYTES / MIB);
	return 0;
}

static int refuse_absent(const struct source_value *from, const char *wanted, struct err *err)
{
	AUTO_BUF struct buf names = { 0 };
	const char *key;
	json_t *field;

	json_object_foreach(from->fields, key, field)
		if (names.len < sizeof(err->text))
			buf_printf(&names, "%s%s", names.len ? ", " : "", key);
	return err_set(err, "%s %s has no field \"%s\"; it has %s",
		       provider_name(from->block->query.provider), from->block->query.path, wanted,
		       names.len ? names.data : "none");
}

static int add_variable(const struct source_value *from, const char *name, const char *key,
			struct buf *variables, struct err *err)
{
	AUTO_BUF struct buf bytes = { 0 };
	const char *problem;

	if (!json_object_get(from->fields, key))
		return from->is_default ? 0 : refuse_absent(from, key, err);
	if (json_is_null(json_object_get(from->fields, key)))
		return 0;
	if (field_bytes(from, key, strlen(key), &bytes, err) < 0)
		return -1;
	problem = output_add_variable(variables, name, &bytes);
	return problem ? err_set(err, "field \"%s\" %s", key, problem) : 0;
}

static int compare_names(const void *left, const void *right)
{
	return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* In name order, which survives the spec's trip through storage. */
static int add_variables(const struct source_value *from, json_t *env, struct buf *variables,
			 struct err *err)
{
	AUTO_FREE const char **names = xcalloc(json_object_size(env), sizeof(*names));
	const char *name;
	json_t *key;
	size_t count = 0;

	json_object_foreach(env, name, key)
		names[count++] = name;
	qsort(names, count, sizeof(*names), compare_names);
	for (size_t i = 0; i < count; i++)
		if (add_variable(from, names[i], json_get_str(env, names[i]), variables, err) < 0)
			return err_wrap(err, "%s", names[i]);
	return 0;
}

/* For `env = true`: maps the field to a variable of its name, or says in `left_out` why not. */
static void choose_variable(const struct block_spec *block, const char *key, size_t len,
			    const struct buf *bytes, json_t *env, struct buf *left_out)
{
	const char *problem = output_variable_problem(key, bytes);

	if (!template_is_variable_name(key, len))
		problem = "cannot name a variable, so give it a name in an env map";
	else if (!block->fields && template_variable_steers(key))
		problem =
			"would steer programs, so it is set only if fields or an env map names it";
	if (!problem) {
		json_object_set_new(env, key, json_string(key));
	} else if (left_out->len < LONGEST_WARNING) {
		AUTO_FREE char *shown = xasprintf("%.64s", key);

		buf_add_str(left_out, left_out->len ? "; field \"" : "of the variables: field \"");
		text_add_printable(left_out, shown);
		buf_printf(left_out, "\" %s", problem);
		if (left_out->len >= LONGEST_WARNING)
			buf_add_str(left_out, "; and perhaps others");
	}
}

static void add_certificate(struct buf *chain, const json_t *pem)
{
	const char *text = json_string_value(pem);

	if (text && str_after(text, PEM_CERTIFICATE) && !strstr(buf_str(chain), text))
		buf_printf(chain, "%s%s", text, text[strlen(text) - 1] == '\n' ? "" : "\n");
}

/* A new reference to `fields`, with FULL_CHAIN among them if they are an issued certificate's. */
static json_t *with_full_chain(json_t *fields)
{
	AUTO_BUF struct buf chain = { 0 };
	const json_t *issuer;
	size_t index;

	add_certificate(&chain, json_object_get(fields, "certificate"));
	if (!chain.len || json_object_get(fields, FULL_CHAIN))
		return json_incref(fields);
	json_array_foreach(json_object_get(fields, "ca_chain"), index, issuer)
		add_certificate(&chain, issuer);
	add_certificate(&chain, json_object_get(fields, "issuing_ca"));
	fields = json_copy(fields);
	json_object_set_new(fields, FULL_CHAIN, json_text(chain.data));
	return fields;
}

/* A reply without data may carry a token: one that was made, or one that wraps something. */
static json_t *token_fields(const json_t *value)
{
	const json_t *auth = json_object_get(value, "auth");
	const json_t *made = json_is_object(auth) ? auth : json_object_get(value, "wrap_info");

	return json_pack("{s:O*, s:O*}", "token",
			 json_object_get(made, made == auth ? "client_token" : "token"), "accessor",
			 json_object_get(made, "accessor"));
}

/* A new reference, or NULL. */
static json_t *fields_of(const struct block_spec *block, json_t *value)
{
	json_t *data = json_object_get(value, "data");

	if (!value)
		return json_incref(block->defaults);
	if (json_get_bool(value, "kv2"))
		return json_incref(json_object_get(data, "data"));
	if (!json_object_size(data))
		return token_fields(value);
	return block->query.kind == QUERY_WRITE ? with_full_chain(data) : json_incref(data);
}

static int require(const struct source_value *from, const json_t *names, struct err *err)
{
	const json_t *name;
	size_t index;

	json_array_foreach(names, index, name)
		if (!from->is_default && json_is_string(name) &&
		    !json_object_get(from->fields, json_string_value(name)))
			return refuse_absent(from, json_string_value(name), err);
	return 0;
}

int fields_render(const struct block_spec *block, json_t *value, struct output *output,
		  struct err *err)
{
	AUTO_JSON json_t *fields = fields_of(block, value);
	AUTO_JSON json_t *binary = set_of(json_object_get(value, "binary"));
	AUTO_JSON json_t *base64 = set_of(block->base64), *chosen = set_of(block->fields);
	AUTO_JSON json_t *env = block->env ? json_incref(block->env) : json_object();
	const struct source_value from = { .block = block,
					   .fields = fields,
					   .binary = binary,
					   .base64 = base64,
					   .is_default = !value };
	const char *key;
	json_t *field;
	size_t len;

	if (require(&from, block->base64, err) < 0 || require(&from, block->fields, err) < 0)
		return -1;
	if (json_object_size(fields) > MOST_FIELDS)
		return err_set(err, "more fields than the limit of %d", MOST_FIELDS);
	json_object_keylen_foreach(fields, key, len, field) {
		AUTO_FREE char *name = file_name_of(fields, key, len);
		struct buf *bytes;

		if (json_is_null(field) || (block->fields && !json_object_getn(chosen, key, len)))
			continue;
		bytes = output_add_file(output, block->is_file
							? xstrdup(block->name)
							: xasprintf("%s/%s", block->name, name));
		if (field_bytes(&from, key, len, bytes, err) < 0)
			return -1;
		if (block->sets_env && !block->env)
			choose_variable(block, key, len, bytes, env, &output->left_out);
	}
	return add_variables(&from, env, &output->variables, err);
}
