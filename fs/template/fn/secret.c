/* secret, secretOrNil and secrets. */
#include "fs/template/calendar.h"
#include "fs/template/fetch.h"
#include "fs/template/fn/types.h"

static const struct type type_secret = {
	.name = "*dependency.Secret",
	.kind = KIND_STRUCT,
	.fields = FIELDS("RequestID", "LeaseID", "LeaseDuration", "Renewable", "Data", "Warnings",
			 "Auth", "WrapInfo"),
};

static const struct type type_auth = {
	.name = "*dependency.SecretAuth",
	.kind = KIND_STRUCT,
	.fields = FIELDS("ClientToken", "Accessor", "Policies", "Metadata", "LeaseDuration",
			 "Renewable"),
};

static const struct type type_wrap_info = {
	.name = "*dependency.SecretWrapInfo",
	.kind = KIND_STRUCT,
	.fields = FIELDS("Token", "TTL", "CreationTime", "WrappedAccessor"),
};

/* A list or map of strings, or the type's empty value. */
static struct value member_as(struct run *run, const json_t *object, const char *key,
			      const struct type *type)
{
	struct import import = { .from_secret = true, .levels_public = 1 };
	struct value value = value_from_json(run, json_object_get(object, key), import);

	if (value.kind != type->kind)
		return type->kind == KIND_MAP ? value_map(run, type) : value_zero(type);
	value.type = type;
	return value;
}

static struct value convert_auth(struct run *run, const json_t *auth)
{
	if (!json_is_object(auth))
		return value_zero(&type_auth);
	return value_struct(run, &type_auth,
			    (struct value[]){
				    value_member_str(run, auth, "client_token"),
				    value_member_str(run, auth, "accessor"),
				    member_as(run, auth, "policies", &type_strings),
				    member_as(run, auth, "metadata", &type_string_map),
				    value_int(&type_int, json_get_int(auth, "lease_duration", 0)),
				    value_bool(json_get_bool(auth, "renewable")),
			    });
}

static struct value convert_wrap_info(struct run *run, const json_t *wrap)
{
	if (!json_is_object(wrap))
		return value_zero(&type_wrap_info);
	return value_struct(
		run, &type_wrap_info,
		(struct value[]){
			value_member_str(run, wrap, "token"),
			value_int(&type_int, json_get_int(wrap, "ttl", 0)),
			value_int(&type_time, calendar_parse(json_get_str(wrap, "creation_time"))),
			value_member_str(run, wrap, "wrapped_accessor"),
		});
}

static struct value convert_secret(struct run *run, const json_t *reply)
{
	if (!reply)
		return VALUE_UNKNOWN;
	return value_struct(run, &type_secret,
			    (struct value[]){
				    value_member_str(run, reply, "request_id"),
				    value_member_str(run, reply, "lease_id"),
				    value_int(&type_int, json_get_int(reply, "lease_duration", 0)),
				    value_bool(json_get_bool(reply, "renewable")),
				    fetch_fields(run, reply),
				    member_as(run, reply, "warnings", &type_strings),
				    convert_auth(run, json_object_get(reply, "auth")),
				    convert_wrap_info(run, json_object_get(reply, "wrap_info")),
			    });
}

static struct value convert_secret_or_nil(struct run *run, const json_t *reply)
{
	return reply ? convert_secret(run, reply) : value_nil();
}

static struct value fn_secret(struct run *run, const struct arguments *args)
{
	if (args->count == 0)
		return value_nil();
	return fetch_value(
		run, &(struct fetch){
			     .provider = run->input->provider,
			     .kind = args->count > 1 ? QUERY_WRITE : QUERY_READ,
			     .path = &args->at[0],
			     .pairs = &args->at[1],
			     .pair_count = args->count - 1,
			     .convert = args->variant ? convert_secret_or_nil : convert_secret,
		     });
}

static struct value convert_names(struct run *run, const json_t *reply)
{
	struct value names = member_as(run, json_object_get(reply, "data"), "keys", &type_strings);

	for (size_t i = 0; i < value_len(&names); i++) {
		if (names.items[i].kind != KIND_STRING)
			return run_fail(run, "the provider listed something other than names");
		names.items[i].public = true;
		names.items[i].bare = false;
	}
	if (value_len(&names))
		qsort(names.items, names.count, sizeof(*names.items), shape_compare_strings);
	return names;
}

static struct value fn_secrets(struct run *run, const struct arguments *args)
{
	if (args->at[0].str.len == 0)
		return value_zero(&type_strings);
	return fetch_value(run, &(struct fetch){ .provider = run->input->provider,
						 .kind = QUERY_LIST,
						 .path = &args->at[0],
						 .convert = convert_names });
}

const struct function functions_secret[] = {
	{ "secret", "s*", fn_secret, false, FUNCTION_SOURCE | FUNCTION_TRUE },
	{ "secretOrNil", "ss*", fn_secret, true, FUNCTION_SOURCE },
	{ "secrets", "s", fn_secrets, 0, FUNCTION_SOURCE },
	{ 0 },
};
