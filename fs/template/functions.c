#include "fs/template/functions.h"

#include "backend/base/text.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

static const struct function *const families[] = {
	functions_secret, functions_json,    functions_logic,      functions_print,
	functions_host,   functions_text,    functions_collection, functions_encoding,
	functions_nomad,  functions_pki,     functions_math,       functions_regex,
	functions_yaml,   functions_scratch, functions_time,       functions_sockaddr,
	functions_consul, functions_service, functions_write,      functions_list,
	functions_dict,   functions_toml,    functions_yaml_parse, functions_execute,
};

/* Upstream's functions that leasefs does not have. Each list has a space around every name. */
static const struct {
	const char *names, *advice;
} refusals[] = {
	{ " plugin ", "templates run no programs; run it in the task, or in a change_script" },
	{ " connect node nodes datacenters partitions peerings caRoots caLeaf exportedServices "
	  "importedServices byMeta byPort ",
	  "of Consul, leasefs reads only services and keys; keep that part in a Nomad or "
	  "consul-template template" },
	{ " sprig_ago sprig_bcrypt sprig_encryptAES sprig_genCA sprig_genCAWithKey "
	  "sprig_genPrivateKey "
	  "sprig_genSelfSignedCert sprig_genSelfSignedCertWithKey sprig_genSignedCert "
	  "sprig_genSignedCertWithKey sprig_htpasswd sprig_randInt sprig_shuffle ",
	  "its result would change the file at every rendering; keep the value in a secret, or use "
	  "pkiCert" },
	{ " call spew_dump spew_printf spew_sdump spew_sprintf ",
	  "to see a value, use toJSONPretty with `leasefs render`" },
};

const struct function *function_in(const struct function *table, struct str name)
{
	for (; table && table->name; table++)
		if (name.len && table->name[0] == name.data[0] && str_is(name, table->name))
			return table;
	return NULL;
}

static const struct function *find_anywhere(struct str name)
{
	const struct function *function = NULL;

	for (size_t i = 0; !function && i < ARRAY_LEN(families); i++)
		function = function_in(families[i], name);
	return function;
}

/* Sprig's mustX is an x that returns its errors, as all of these do. */
static const struct function *find_without_must(struct str name)
{
	struct str must = str_of("sprig_must");
	AUTO_BUF struct buf plain = { 0 };

	if (name.len <= must.len || !str_starts(name, must) ||
	    !isupper((unsigned char)name.data[must.len]))
		return NULL;
	buf_printf(&plain, "sprig_%c", tolower(name.data[must.len]));
	str_append(&plain, str_from(name, must.len + 1));
	return find_anywhere(str_of_buf(&plain));
}

static void explain_absence(const char *name, struct err *err)
{
	AUTO_FREE char *sprig = xasprintf("sprig_%s", name);

	err_set(err, "unknown function \"%s\"", name);
	for (size_t i = 0; i < ARRAY_LEN(refusals); i++)
		if (text_has_word(refusals[i].names, name))
			err_set(err, "function \"%s\" is not supported: %s", name,
				refusals[i].advice);
	for (size_t i = 0; i < ARRAY_LEN(families); i++)
		for (const struct function *near = families[i]; near->name; near++)
			if (strcasecmp(near->name, name) == 0 || streq(near->name, sprig)) {
				err_set(err, "unknown function \"%s\"; did you mean \"%s\"?", name,
					near->name);
				return;
			}
}

const struct function *function_find(struct str name, bool confined, struct err *err)
{
	const struct function *function = find_anywhere(name);

	if (!function)
		function = find_without_must(name);
	if (!function) {
		AUTO_FREE char *text = xmemdup(name.data, name.len);

		explain_absence(text, err);
	} else if (confined && function->flags & FUNCTION_HOST) {
		err_set(err, "function \"%s\" looks at the host, which this template may not do",
			function->name);
		return NULL;
	}
	return function;
}

static void check_count(struct run *run, const char *parameters, size_t count)
{
	size_t letters = strcspn(parameters, "?*");
	char mark = parameters[letters];
	size_t least = mark ? letters - 1 : letters;
	size_t wanted = count < least ? least : letters;

	if (count < least || (count > letters && mark != '*'))
		run_fail(run, "wants %s%zu argument%s, but got %zu",
			 !mark           ? ""
			 : count < least ? "at least "
					 : "at most ",
			 wanted, text_plural(wanted), count);
}

static void check_argument(struct run *run, char letter, struct value *value, size_t position)
{
	static const struct {
		char letter;
		const struct type *type;
	} strict[] = {
		{ 's', &type_string }, { 'i', &type_int },  { 'l', &type_list },
		{ 'm', &type_map },    { 'b', &type_bool },
	};
	int64_t integer;

	if (value->kind == KIND_UNKNOWN || letter == 't' || !run_present(run, value))
		return;
	if (letter == 'i' && value_to_int(value, &integer))
		*value = value_int(&type_int, integer);
	else if (letter == 'l' && value_is_nil(value))
		*value = value_zero(&type_list);
	else if (letter == 'm' && value_is_nil(value))
		*value = value_map(run, &type_map);
	for (size_t i = 0; i < ARRAY_LEN(strict); i++) {
		struct value wanted = { .kind = strict[i].type->kind };

		if (letter == strict[i].letter && value->kind != wanted.kind)
			run_fail(run, "argument %zu is %s, but must be %s", position + 1,
				 value_noun(value), value_noun(&wanted));
	}
}

static char letter_of(const struct function *function, size_t index)
{
	size_t letters = strcspn(function->parameters, "?*");

	return function->parameters[index < letters ? index : letters - 1];
}

/* How much of `result` only repeats what the author wrote in `first`, as with printf "A=%s". */
static uint8_t written_prefix(const struct value *first, const struct value *result)
{
	size_t most =
		MIN(MIN(first->written, WRITTEN_ALL - 1), MIN(value_len(first), value_len(result)));
	uint8_t same = 0;

	if (first->kind == KIND_STRING && result->kind == KIND_STRING)
		while (same < most && first->str.data[same] == result->str.data[same])
			same++;
	return same;
}

/* Notes in `result` where its bytes came from. */
static void trace(const struct function *function, const struct arguments *args,
		  struct value *result)
{
	bool is_own = !(function->flags & FUNCTION_SOURCE) && !value_is_container(result);
	bool public = is_own && (!args->self || args->self->public),
	     written = is_own && !args->self;
	/* Elsewhere the first argument is a pattern, which a secret could make the result repeat.
	 */
	bool starts_with_first =
		args->count == 1 || (args->count && strchr(function->parameters, '*'));

	for (size_t i = 0; i < args->count; i++) {
		public &= args->at[i].public;
		written &= args->at[i].written == WRITTEN_ALL;
	}
	result->bare = false;
	result->public = public;
	result->written = written                       ? WRITTEN_ALL
			  : is_own && starts_with_first ? written_prefix(&args->at[0], result)
							: 0;
}

/* What is made from an unset variable is as good as unset. A test of one is not. */
static void inherit_unset(const struct function *function, const struct arguments *args,
			  struct value *result)
{
	if (result->kind == KIND_BOOL || function->flags & FUNCTION_MUTATES)
		return;
	for (size_t i = 0; i < args->count && !result->unset; i++)
		if (letter_of(function, i) != 't')
			result->unset = args->at[i].unset;
}

struct value function_call(struct run *run, const struct function *function, struct arguments *args)
{
	struct value result = VALUE_UNKNOWN;
	bool known = true;

	run_step(run);
	run->function = function->name;
	check_count(run, function->parameters, args->count);
	for (size_t i = 0; i < args->count && run_work(run, value_len(&args->at[i])); i++) {
		check_argument(run, letter_of(function, i), &args->at[i], i);
		known &= args->at[i].kind != KIND_UNKNOWN;
	}
	if (run->plan)
		known = function->flags & FUNCTION_PLANNED ||
			(known && !(function->flags & FUNCTION_HOST));
	args->variant = function->variant;
	if (known && !run->failed)
		result = function->call(run, args);
	else if (function->flags & FUNCTION_MUTATES)
		run->maps_unknown = true;
	run->function = NULL;
	if (result.kind == KIND_UNKNOWN || run->failed)
		return VALUE_UNKNOWN;
	if (!(function->flags & FUNCTION_SELECTS))
		trace(function, args, &result);
	inherit_unset(function, args, &result);
	return result;
}
