/* Which secrets a template asks for, what it is given, and what its errors keep to themselves. */
#include "tests/unit/template_checks.h"

#define U "(secret `u`)"
#define THEN_X "{{ secret `x` }}"

static void assert_asks(struct rig *rig, const char *template, const char *queries)
{
	if (rig_render(rig, template) != TEMPLATE_INCOMPLETE ||
	    !streq(buf_str(&rig->asked), queries))
		fail_msg("%s\nasked for %s %s", template, buf_str(&rig->asked), rig->err.text);
	assert_int_equal(rig->output.text.len, 0);
}

static void independent_secrets_are_asked_for_in_one_pass(void **state UNUSED)
{
	static const char both[] = "vault read u;vault read x;";
	AUTO_RIG struct rig rig = { 0 };

	EACH_ROW(
		assert_asks, &rig, { "{{ with " U " }}{{ .Data.a }}{{ end }}" THEN_X, both },
		{ "{{ " U ".Data.a | toJSON }}{{ " U " }}" THEN_X, both },
		{ "{{ with secret `u` }}" THEN_X "{{ end }}", both },
		{ "{{ print " U " (secret `x`) }}", both },
		{ "{{ $p := `x` }}{{ if " U " }}{{ $p := 1 }}{{ $p = 2 }}{{ end }}{{ secret $p }}",
		  both },
		{ "{{ range 1 }}{{ range " U " }}{{ break }}{{ end }}" THEN_X "{{ end }}", both },
		{ "{{ define `t` }}{{ . }}" THEN_X "{{ end }}{{ template `t` " U " }}", both },
		{ "{{ scratch.Set `k` " U " }}" THEN_X, both },
		{ "{{ define `t` }}{{ " U " }}" THEN_X "{{ end }}{{ executeTemplate `t` | len }}",
		  both },
		{ "{{ " U " }}{{ define `t` }}x{{ end }}{{ secret (executeTemplate `t`) }}", both },
		{ "{{ range split `,` `u,x` }}{{ with secret . }}{{ end }}{{ end }}", both });
}

static void nothing_that_depends_on_an_unknown_secret_is_asked_for(void **state UNUSED)
{
	static const char *const templates[] = {
		"{{ secret (printf `kv/%s` " U ".Data.next) }}",
		"{{ pkiCert `p` (print `cn=` " U ".Data.name) }}",
		"{{ with " U ".Data.a }}" THEN_X "{{ end }}",
		"{{ with secret `u` }}{{ secret .Data.next }}{{ else }}" THEN_X "{{ end }}",
		"{{ if " U ".Data.on }}{{ else }}" THEN_X "{{ end }}",
		"{{ if " U ".Data.on }}{{ else if secret `x` }}{{ end }}",
		"{{ with secretOrNil `u` }}{{ else }}" THEN_X "{{ end }}",
		"{{ range " U ".Data }}" THEN_X "{{ else }}" THEN_X "{{ end }}",
		"{{ or " U ".Data.a (secret `x`) }}",
		"{{ secret (" U ".Data.a | sprig_default `x`) }}",
		"{{ $p := `x` }}{{ if " U " }}{{ $p = `y` }}{{ end }}{{ secret $p }}",
		"{{ $p := `x` }}{{ and " U " ($p = `y`) }}{{ secret $p }}",
		"{{ range 2 }}{{ if " U " }}{{ continue }}{{ end }}" THEN_X "{{ end }}",
		"{{ range 2 }}{{ if . }}" THEN_X "{{ end }}{{ if " U
		" }}{{ break }}{{ end }}{{ end }}",
		"{{ $p := `x` }}{{ range 2 }}{{ if " U
		" }}{{ break }}{{ end }}{{ $p = `y` }}{{ end }}{{ secret $p }}",
		"{{ scratch.Set `p` `x` }}{{ scratch.Set `p` " U
		".Data.p }}{{ secret (scratch.Get `p`) }}",
		"{{ if " U
		" }}{{ scratch.Set `k` 1 }}{{ end }}{{ if not (scratch.Key `k`) }}" THEN_X
		"{{ end }}",
		"{{ $s := scratch }}{{ if " U
		" }}{{ 1 | $s.Set `k` }}{{ end }}{{ or ($s.Key `k`) (secret `x`) }}",
		"{{ define `t` }}{{ scratch.Set `k` 1 }}{{ end }}{{ if " U
		" }}{{ template `t` }}{{ end }}"
		"{{ or (scratch.Key `k`) (secret `x`) }}",
		"{{ $m := parseJSON `{}` }}{{ mergeMap $m " U ".Data }}{{ secret (or $m.p `x`) }}",
		"{{ $m := sprig_dict `p` `x` }}{{ if " U
		" }}{{ sprig_unset $m `p` }}{{ end }}{{ secret $m.p }}",
		"{{ $m := sprig_dict }}{{ sprig_set $m `p` " U " }}{{ secret (or $m.p `x`) }}",
		"{{ $m := sprig_dict }}{{ sprig_merge $m " U ".Data }}{{ secret (or $m.p `x`) }}",
		"{{ $s := " U " }}{{ define `t` }}x{{ " U
		" }}{{ end }}{{ secret (executeTemplate `t`) }}",
		"{{ $s := " U " }}{{ define `t` }}x{{ range " U
		" }}{{ end }}{{ end }}{{ secret (executeTemplate `t`) }}",
		"{{ define `t` }}{{ if " U
		" }}{{ sprig_fail `no` }}{{ end }}x{{ end }}{{ secret (executeTemplate `t`) }}",
		"{{ define `t` }}{{ scratch.Set `k` 1 }}{{ end }}{{ executeTemplate `t` " U
		" }}{{ or (scratch.Key `k`) (secret `x`) }}",
	};
	AUTO_RIG struct rig rig = { 0 };

	for (size_t i = 0; i < ARRAY_LEN(templates); i++)
		assert_asks(&rig, templates[i], "vault read u;");
}

static void a_path_may_come_from_a_known_secret(void **state UNUSED)
{
	AUTO_RIG struct rig rig = { .secrets = "{'vault read u': {'data': {'next': 'b'}}}" };

	assert_asks(&rig, "{{ secret (print `/a//` " U ".Data.next) }}",
		    "vault read u;vault read a/b;");
}

static void a_write_is_the_same_in_any_order(void **state UNUSED)
{
	static const char write[] = "vault write p {\"a\":\"1=2\",\"b\":\"3\"};";
	AUTO_RIG struct rig rig = { 0 };

	EACH_ROW(assert_asks, &rig, { "{{ secret `p` `a=1=2` `b=3` }}", write },
		 { "{{ pkiCert `p/` ` b = 3 ` `` `a=1=2` }}", write },
		 { "{{ secret `p` `` }}", "vault write p {};" },
		 { "{{ pkiCert `p` }}", "vault write p {};" });
	assert_fails(&rig, "{{ secret `p` `a` }}", "argument 2 is not text of the form name=value");
	assert_fails(&rig, "{{ secret \"a\\x00b\" }}", "the path is not text");
	assert_fails(&rig, "{{ secret `/` }}", "the path is empty");
	assert_int_equal(rig.asked.len, 0);
}

static void only_the_providers_no_selects_a_default(void **state UNUSED)
{
	AUTO_RIG struct rig rig = { .secrets = "{'vault read m': null, 'vault list m': null,"
					       "'nomad read m': null, 'nomad list m': null}" };

	EACH_ROW(assert_renders, &rig,
		 { "{{ with secretOrNil `m` }}a{{ else }}default{{ end }}", "default" },
		 { "{{ or (secretOrNil `m`).Data.a `default` }}", "default" },
		 { "{{ secrets `m` }} {{ nomadVarExists `m` }} {{ nomadVarList `m` }}",
		   "[] false []" });
	EACH_ROW(assert_asks, &rig, { "{{ secret `m` }}", "vault read m;" },
		 { "{{ nomadVar `m` }}", "nomad read m;" },
		 { "{{ nomadVarListSafe `m` }}", "nomad list m;" },
		 { "{{ nomadVarExists `u` }}", "nomad read u;" },
		 { "{{ secrets `u` }}", "vault list u;" },
		 { "{{ nomadVarList }}", "nomad list ;" });
}

static void a_withdrawn_secret_is_missing_wherever_that_has_an_answer(void **state UNUSED)
{
	AUTO_RIG struct rig rig = { .secrets = "{'vault read w': {'data': {'a': 'old'}},"
					       "'vault list w': {'data': {'keys': ['old']}},"
					       "'nomad read w': {'data': {'a': 'old'}}}",
				    .withdrawn = true };

	assert_renders(&rig,
		       "{{ or (secretOrNil `w`).Data.a `default` }} {{ secrets `w` }} "
		       "{{ nomadVarExists `w` }}",
		       "default [] false");
	assert_false(rig.output.used_withdrawn);
	assert_renders(
		&rig,
		"{{ (secret `w`).Data.a }} {{ (nomadVar `w`).a }} {{ not (secretOrNil `w`) }}",
		"old old true");
	assert_true(rig.output.used_withdrawn);
}

static void a_path_past_the_limit_is_never_asked_for(void **state UNUSED)
{
	static const char *const functions[] = { "secret",      "secretOrNil", "secrets",
						 "pkiCert",     "nomadVar",    "nomadVarExists",
						 "nomadVarList" };
	AUTO_RIG struct rig rig = { 0 };

	for (size_t i = 0; i < ARRAY_LEN(functions); i++) {
		AUTO_FREE char *within = xasprintf("{{ printf `%%04096d` 0 | %s }}", functions[i]);
		AUTO_FREE char *past = xasprintf("{{ printf `%%04097d` 0 | %s }}", functions[i]);

		assert_int_equal(rig_render(&rig, within), TEMPLATE_INCOMPLETE);
		assert_fails(&rig, past, "the path is longer than the limit of 4096 bytes");
		assert_int_equal(rig.asked.len, 0);
	}
}

static void a_reply_has_upstreams_shape(void **state UNUSED)
{
	AUTO_RIG struct rig rig = {
		.secrets =
			"{'vault read a': {'request_id': 'r', 'lease_id': 'l', 'lease_duration': 6,"
			"'renewable': true, 'warnings': ['w'], 'data': {'k': 'v'},"
			"'auth': {'client_token': 't', 'policies': ['p'], 'metadata': {'m': 'n'}},"
			"'wrap_info': {'token': 'x', 'ttl': 9, 'creation_time': "
			"'2030-01-02T03:04:05.5+01:00'}},"
			"'vault read b': {'data': {'raw': '//4x', 'k': '//4x'}, 'binary': ['raw']},"
			"'vault list c': {'data': {'keys': ['b/', 'a']}}}"
	};

	EACH_ROW(assert_renders, &rig,
		 { "{{ with secret `a` }}{{ .RequestID }} {{ .LeaseID }} {{ .LeaseDuration }} "
		   "{{ .Renewable }} {{ .Warnings }} {{ .Data }} {{ .Auth }}{{ end }}",
		   "r l 6 true [w] map[k:v] {t  [p] map[m:n] 0 false}" },
		 { "{{ (secret `a`).WrapInfo | toJSON }}",
		   "{\"Token\":\"x\",\"TTL\":9,\"CreationTime\":\"2030-01-02T02:04:05.5Z\","
		   "\"WrappedAccessor\":\"\"}" },
		 { "{{ (secret `b`).Data }} {{ (secret `b`).Auth }}", "map[k://4x raw:\xff\xfe"
								      "1] <nil>" },
		 { "{{ secrets `c` }}", "[a b/]" });
	assert_fails(&rig, "{{ (secret `b`).Auth.ClientToken }}", "nil has no field");
}

#define META                                                                                       \
	"{'Namespace': 'ns', 'Path': 'job', 'ModifyIndex': 7, 'CreateTime': 1500000000250000000}"
#define VAR(text) "{{ with nomadVar `job@ns` }}" text "{{ end }}"

static void nomad_items_work_as_strings_and_keep_their_methods(void **state UNUSED)
{
	AUTO_RIG struct rig rig = {
		.secrets =
			"{'nomad read job@ns': {'data': {'b': '2', 'a': 'x y'}, 'variable': " META
			"},"
			"'nomad list j': {'data': {'keys': [" META "]}}}"
	};

	EACH_ROW(assert_renders, &rig,
		 { VAR("{{ .a }}|{{ .a.Key }}|{{ .a.Value }}|{{ . }}|{{ toJSON . }}"),
		   "x y|a|x y|map[a:x y b:2]|{\"a\":\"x y\",\"b\":\"2\"}" },
		 { VAR("{{ .a | toUpper }} {{ eq .b `2` }} {{ parseInt .b }} {{ len .a }} "
		       "{{ slice .a 2 }} {{ .a | contains `y` }} {{ .ItemsMap | toYAML }}"),
		   "X Y true 2 3 y true a: x y\nb: \"2\"" },
		 { VAR("{{ .Keys }} {{ .Values }} {{ range .Tuples }}{{ .K }}={{ .V }};{{ end }}"),
		   "[a b] [x y 2] a=x y;b=2;" },
		 { VAR("{{ .Metadata }} {{ .Parent.Namespace }} {{ .a.Metadata.ModifyIndex }} "
		       "{{ .Parent.Items.b }} {{ .Metadata.CreateTime }} {{ "
		       ".Parent.CreateTime.Time.Unix }}"),
		   "job ns 7 2 2017-07-14 02:40:00.25 +0000 UTC 1500000000" },
		 { "{{ range nomadVarListSafe `j` }}{{ . }}@{{ .Namespace }}{{ end }} "
		   "{{ nomadVarExists `job@ns` }}",
		   "job@ns true" });
	assert_fails(&rig, VAR("{{ .c }}"), "no field \"c\"; the fields are a, b");
	rig.lax = true;
	assert_renders(&rig, VAR("[{{ .c }}]"), "[]");
}

static void no_error_holds_any_part_of_a_value(void **state UNUSED)
{
	static const char *const actions[] = {
		"parseInt .s",
		"parseUint .s",
		"parseFloat .s",
		"parseBool .s",
		"parseJSON .s",
		"parseJSON (print `[7391e9999]`)",
		"base64Decode .s",
		"loop .s",
		"add 1 .s",
		"regexMatch .s ``",
		"regexMatch (print `(?P<` .s) ``",
		"regexReplaceAll .s `` ``",
		"index . .s",
		"index .map .s",
		"index .list .n",
		"index .list .s",
		"slice .s .n",
		".map.other",
		"(parseJSON .json).other",
		"(explodeMap .map).other",
		".s.other",
		"(mergeMap . .map).other",
		"(splitToMap `,` `=` .s).other",
		"explodeMap .clash",
		"index . (printf `%.4s` .s)",
		"index . (index (split `(` .s) 0)",
		"index . (or .s)",
		"range $k, $v := .map }}{{ index $.x $k }}{{ end",
		"scratch.Get .s",
		"scratch.Set .s 1 }}{{ scratch.Get `other`",
		"scratch.Set .s 1 }}{{ scratch.MapSet .s `a` 1",
		"mustEnv .s",
		"file .s",
		"sockaddr .s",
		"secret `p` .map",
		"secret `p` (slice .s 0 4)",
		"indent (subtract .n 0) ``",
		"eq .s 1",
		"lt .map .n",
		"range .s }}{{ end",
		"join `` .list",
		".n | divide 0",
		"printf .map",
		"sprig_fail .s",
		"sprig_fail (sprig_toString .n)",
		"sprig_fail (sprig_join `` (sprig_list .s))",
		"sprig_fail (sprig_first (sprig_keys .map))",
		"sprig_fail (sprig_last (sprig_regexSplit `=` .s -1))",
		"sprig_fail (sprig_split `=` .s)._1",
		"sprig_fail (print (sprig_last (sprig_untilStep .n 9999 9999)))",
		"sprig_fail (parseYAML .s)",
		"block `t` .s }}{{ . }}{{ end }}{{ sprig_fail (executeTemplate `t` .s)",
		"executeTemplate .s",
		"(sprig_dict .s 1).other",
		"(sprig_deepCopy .map).other",
		"(parseYAML .json).other",
		"(parseYAML (print .n `: 1`)).other",
		"parseYAML (print `*` .s)",
		"parseYAML (print `!!int ` .s)",
		"sprig_mustFromJson .s",
		"sprig_dig `s` .s 0 .",
		"index (parseJSON `{}`) (env `SET` | print .n)",
	};
	AUTO_RIG struct rig rig = {
		.secrets =
			"{'vault read s': {'data': {'s': 'MARK(=MARK', 'n': 7391, 'list': [true],"
			"'map': {'MARK': 'MARK'}, 'clash': {'MARK': 'MARK', 'MARK/a': 1},"
			"'json': '{\\'MARK\\': 7391}'}}}"
	};

	for (size_t i = 0; i < ARRAY_LEN(actions); i++) {
		AUTO_FREE char *template =
			xasprintf("{{ with (secret `s`).Data }}{{ %s }}{{ end }}", actions[i]);

		assert_fails(&rig, template, "t:1:");
		assert_string_equal(buf_str(&rig.asked), "vault read s;");
		if (strstr(rig.err.text, "MARK") || strstr(rig.err.text, "7391"))
			fail_msg("%s: %s", actions[i], rig.err.text);
	}
	assert_fails(&rig, "{{ index (parseJSON `{\"a\":1}`) (print `b` 2) }}",
		     "no field \"b2\"; the fields are a");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(independent_secrets_are_asked_for_in_one_pass),
		cmocka_unit_test(nothing_that_depends_on_an_unknown_secret_is_asked_for),
		cmocka_unit_test(a_path_may_come_from_a_known_secret),
		cmocka_unit_test(a_write_is_the_same_in_any_order),
		cmocka_unit_test(only_the_providers_no_selects_a_default),
		cmocka_unit_test(a_withdrawn_secret_is_missing_wherever_that_has_an_answer),
		cmocka_unit_test(a_path_past_the_limit_is_never_asked_for),
		cmocka_unit_test(a_reply_has_upstreams_shape),
		cmocka_unit_test(nomad_items_work_as_strings_and_keep_their_methods),
		cmocka_unit_test(no_error_holds_any_part_of_a_value),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
