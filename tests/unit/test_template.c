/* The language and its functions. tests/e2e/template-agreement.bats compares them with upstream. */
#include "tests/unit/template_checks.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define APP(text) "{{ with (secret \"kv/app\").Data.data }}" text "{{ end }}"
#define WITH_APP                                                                                   \
	.secrets = "{'vault read kv/app': {'kv2': true, 'data': {'metadata': {}, 'data': {"        \
		   "'user': 'mira', 'port': 8443, 'zero': 0, 'ratio': 1.50, 'none': null,"         \
		   "'big': 123456789012345678901234567890, 'hosts': ['b', 'a'],"                   \
		   "'db': {'k10': 1, 'k2': 'on'}}}}}"

static void statements_follow_go(void **state UNUSED)
{
	AUTO_RIG struct rig rig = { WITH_APP };

	EACH_ROW(assert_renders, &rig, { "", "" },
		 { "a \r\n{{- /* x */ -}}\t b {{- 1 }} {{ -1 -}} c", "ab1 -1c" },
		 { "{{ if 0 }}a{{ else if `` }}b{{ else if 1 }}c{{ else }}d{{ end }}", "c" },
		 { "{{ with 0 }}a{{ else with 7 }}{{ . }}{{ end }}", "7" },
		 { APP("{{ range $k, $v := .db }}{{ $k }}={{ $v }} {{ end }}"), "k10=1 k2=on " },
		 { "{{ range 5 }}{{ if eq . 1 }}{{ continue }}{{ else if eq . 3 }}{{ break }}{{ "
		   "end }}"
		   "{{ . }}{{ end }}",
		   "02" },
		 { "{{ range loop 0 }}a{{ else }}b{{ end }}", "b" },
		 { "{{ $x := 1 }}{{ if 1 }}{{ $x = 2 }}{{ $x := 3 }}{{ end }}{{ $x }}", "2" },
		 { "{{ template `a` 1 }}{{ define `a` }}<{{ $ }}>{{ end }}{{ define `a` }} {{ end "
		   "}}",
		   "<1>" },
		 { "{{ block `a` 1 }} {{ end }}{{ define `a` }}later{{ end }}", "later" },
		 { "{{ 'é' }} {{ 0o17 }} {{ 1_0 }} {{ 1e6 }} {{ 2.50 }} {{ 1+2i }} {{ "
		   "\"\\x41\\u00e9\" }}",
		   "233 15 10 1e+06 2.5 (1+2i) Aé" },
		 { "{{ or 0 `x` (divide 0 1) }} {{ and 1 0 (divide 0 1) }}", "x 0" },
		 { APP("{{ .hosts }} {{ .db }} {{ .ratio }} {{ if .zero }}set{{ end }}"),
		   "[b a] map[k10:1 k2:on] 1.50 set" });
}

static void other_delimiters_leave_braces_alone(void **state UNUSED)
{
	AUTO_RIG struct rig rig = { .options = { .left_delimiter = "[[",
						 .right_delimiter = "]]" } };

	assert_renders(&rig, "{{ a }} [[- $x := 1]][[$x]] [[/* ]] */]]", "{{ a }}1 ");
}

static void printf_follows_go(void **state UNUSED)
{
	AUTO_RIG struct rig rig = { 0 };

	EACH_ROW(assert_renders, &rig,
		 { "{{ printf `%5s|%-5s|%.1s|%q|%+q|% x` `é` `a` `éa` `a\"` `é` `ab` }}",
		   "    é|a    |é|\"a\\\"\"|\"\\u00e9\"|61 62" },
		 { "{{ printf `%04d|%+d|%#x|%b|%c|%U` -7 7 255 5 233 233 }}",
		   "-007|+7|0xff|101|é|U+00E9" },
		 { "{{ printf `%.2f|%e|%g|%08.3g|%x` 2.675 1.5 1e-5 -1234.5 0.5 }}",
		   "2.67|1.500000e+00|1e-05|-1.23e+03|0x1p-01" },
		 { "{{ printf `%[2]v %[1]T %*d` 1 3 4 }}", "3 int   4" },
		 { "{{ print 1 2 `a` 3 }}|{{ println `a` 1 }}", "1 2a3|a 1\n" });
}

static void no_error_becomes_output(void **state UNUSED)
{
	AUTO_RIG struct rig rig = { 0 };

	EACH_ROW(assert_fails, &rig,
		 { "{{ `%%%` | sprig_b64dec }}",
		   "t:1:12: sprig_b64dec: the text is not padded base64" },
		 { "{{ printf `%d` `3` }}",
		   "printf: a mistake in the format: a verb does not suit a string" },
		 { "{{ printf `%s` (parseJSON `[1]`) }}", "a verb does not suit" },
		 { "{{ printf `%s` nil }}", "a verb does not suit nil" },
		 { "{{ printf `a%20b` }}", "a verb has no argument" },
		 { "{{ printf `%[3]s` 1 }}", "a verb has no argument" },
		 { "{{ printf `100%` }}", "a % has no verb" },
		 { "{{ printf `a` 1 }}", "an argument has no verb" },
		 { "{{ printf `%*d` `a` 1 }}", "a width" },
		 { "{{ printf `%.*f` -1 1.0 }}", "a precision" });
	rig.lax = true;
	assert_fails(&rig, "{{ `%%%` | sprig_b64dec }}", "not padded base64");
	assert_renders(&rig, "{{ printf `%d %s %d` `3` 3 }}|{{ printf `%` 1 }}",
		       "%!d(string=3) %!s(int=3) %!d(MISSING)|%!(NOVERB)%!(EXTRA int=1)");
}

static void what_only_nomad_knows_may_be_tested_but_is_never_silently_empty(void **state UNUSED)
{
	static const char rack[] = "variable meta.rack is not set: only Nomad knows it; set it in "
				   "the task's env block";
	AUTO_RIG struct rig rig = { .lax = true };

	EACH_ROW(assert_fails, &rig,
		 { "{{ env `attr.unique.network.ip-address` }}",
		   "t:1:4: variable attr.unique.network.ip-address is not set" },
		 { "{{ env `node.datacenter` | toJSON }}", "node.datacenter is not set" },
		 { "{{ env `VAULT_TOKEN` }}", "token { env = \"VAULT_TOKEN\" }" },
		 { "{{ mustEnv `meta.rack` }}", rack },
		 { "{{ $r := env `meta.rack` }}{{ if env `meta.other` }}{{ end }}{{ printf `%s:80` "
		   "$r }}",
		   rack },
		 { "{{ env `meta.rack` | parseInt | add 1 }}", rack },
		 { "{{ or (env `meta.other`) (env `meta.rack`) }}", rack },
		 { "{{ envOrDefault `UNSET` (env `meta.rack`) }}", rack },
		 { "{{ scratch.Set `k` (env `meta.rack`) }}{{ scratch.Get `k` }}", rack },
		 { "{{ range env `meta.rack` | split `,` }}{{ end }}", rack },
		 { "{{ sprig_dict `k` (env `meta.rack`) | toTOML }}", rack },
		 { "{{ sprig_set sprig_dict `k` (env `meta.rack`) | toJSON }}", rack },
		 { "{{ sprig_coalesce `` (env `meta.rack`) | toJSON }}", rack },
		 { "{{ block `t` 1 }}{{ . }}{{ end }}{{ executeTemplate `t` (env `meta.rack`) | "
		   "len }}",
		   rack },
		 { "{{ secret `p` (print `a=` (env `meta.rack`)) }}", rack },
		 { "{{ secretOrNil (print `kv/` (env `meta.rack`)) }}", rack });
	assert_int_equal(rig.asked.len, 0);
	EACH_ROW(assert_renders, &rig, { "[{{ env `UNSET` }}{{ env `meta.empty` }}]", "[]" },
		 { "{{ if env `meta.rack` }}a{{ else }}b{{ end }}{{ with env `VAULT_TOKEN` }}{{ . "
		   "}}{{ end }}",
		   "b" },
		 { "{{ eq (env `meta.rack` | toLower) `` }} {{ env `meta.rack` | parseBool }}",
		   "true false" },
		 { "{{ if gt (len (env `meta.rack`)) 0 }}a{{ end }}", "" },
		 { "{{ or (env `meta.rack`) `a` }}{{ env `meta.rack` | sprig_default `b` }}{{ "
		   "envOrDefault `meta.rack` `c` }}",
		   "abc" },
		 { "{{ envOrDefault `SET` (env `meta.rack`) }}", "yes" },
		 { "{{ scratch.Set `k` (env `meta.rack`) }}", "" },
		 { "{{ range env `meta.rack` | split `,` }}{{ else }}none{{ end }}", "none" });
}

static void functions_take_the_piped_value_last(void **state UNUSED)
{
	AUTO_RIG struct rig rig = { WITH_APP };

	EACH_ROW(
		assert_renders, &rig,
		{ "{{ 9 | subtract 2 }} {{ 9 | divide 2 }} {{ 9 | divide 2.0 }} {{ 9 | modulo 5 }} "
		  "{{ minimum 1 2.5 }} {{ maximum 1 2.5 }}",
		  "7 4 4.5 4 1 2.5" },
		{ "{{ ` a,b ` | split `,` | join `+` | replaceAll `+` `--` | trimPrefix `a` | trim "
		  "`-` }}",
		  "b" },
		{ "{{ `éa o'b c-d` | toTitle }} {{ `É` | toLower }} {{ `é` | toUpper }}",
		  "Éa O'b C-D é É" },
		{ "{{ \"a\\n\\nb\" | indent 1 }}{{ \"a\\n\" | sprig_nindent 1 }}",
		  " a\n\n b\n a\n " },
		{ "{{ `<a&'>` | html }} {{ `<'` | js }} {{ `a b/é` | urlquery }}",
		  "&lt;a&amp;&#39;&gt; \\u003C\\' a+b%2F%C3%A9" },
		{ "{{ `AP8KDQA=` | base64Decode | printf `%x` }} {{ \"\\xfb\\xff\" | "
		  "base64URLEncode }}",
		  "00ff0a0d00 -_8=" },
		{ "{{ md5sum `abc` }} {{ slice (sha256Hex `abc`) 0 8 }} "
		  "{{ slice (`Jefe` | hmacSHA256Hex `what do ya want for nothing?`) 0 8 }}",
		  "900150983cd24fb0d6963f7d28e17f72 ba7816bf 5bdcc146" },
		{ "{{ `a-b.c` | regexReplaceAll `(?P<w>\\w)[\\W-.]` `${w}$1x$$` }} "
		  "{{ \"a\\n\" | regexMatch `a$` }}",
		  "a$b$c false" },
		{ APP("{{ .db | toYAML }}|{{ .hosts | toJSONPretty }}|{{ `<` | toJSON }}"),
		  "k2: \"on\"\nk10: 1|[\n  \"b\",\n  \"a\"\n]|\"\\u003c\"" },
		{ "{{ mergeMap (parseJSON `{\"a\":1,\"b\":0}`) (explodeMap (parseJSON "
		  "`{\"a\":2,\"b\":2,\"c/d\":2}`)) }}",
		  "map[a:1 b:2 c:map[d:2]]" },
		{ APP("{{ .hosts | contains `a` }} {{ containsAll .hosts (split `,` `a,c`) }} "
		      "{{ containsAny .hosts (split `,` `a,c`) }} {{ containsNone .hosts `x` }}"),
		  "true false true true" },
		{ "{{ scratch.MapSet `m` `b` 1 }}{{ scratch.MapSetX `m` `b` 2 }}"
		  "{{ scratch.MapSet `m` `a` 3 }}{{ scratch.MapValues `m` }} {{ scratch.Key `z` }}",
		  "[3 1] false" },
		{ "{{ env `SET` }}|{{ env `HOME` }}|{{ envOrDefault `EMPTY` `d` }}|"
		  "{{ envOrDefault `HOME` `d` }}",
		  "yes|||d" });
	assert_fails(&rig, "{{ mustEnv `EMPTY` }}", "required environment variable EMPTY is empty");
}

static void timestamp_has_every_part_of_a_layout(void **state UNUSED)
{
	AUTO_RIG struct rig rig = { 0 };

	assert_renders(&rig, "x", "x");
	assert_false(rig.output.used_time);
	EACH_ROW(
		assert_renders, &rig, { "{{ timestamp }}", "2031-03-04T05:06:07Z" },
		{ "{{ timestamp `unix` }}", "1930367167" },
		{ "{{ timestamp `Mon Monday Jan January 1 2 _2 __2 002 3 03 4 5 PM pm 06 _2006` }}",
		  "Tue Tuesday Mar March 3 4  4  63 063 5 05 6 7 AM am 31 _2031" },
		{ "{{ timestamp `05.0000 05,999999 05.9 MST -07:00 Janet` }}",
		  "07.0890 07,089 07 UTC +00:00 Janet" });
	assert_true(rig.output.used_time);
}

static void whole_numbers_stay_whole(void **state UNUSED)
{
	AUTO_RIG struct rig rig = { WITH_APP };

	EACH_ROW(
		assert_renders, &rig,
		{ "{{ $j := parseJSON `{\"a\":2592000,\"b\":9007199254740993,\"c\":2.592e6}` }}"
		  "{{ $j.a }} {{ $j.b }} {{ $j.c }} {{ add 1 $j.a }} {{ printf `%d` $j.a }} "
		  "{{ eq $j.a 2592000 }} {{ toYAML $j.a }} {{ toJSON $j.b }}",
		  "2592000 9007199254740993 2592000 2592001 2592000 true 2592000 "
		  "9007199254740993" },
		{ APP("{{ .big }} {{ toJSON .big }} {{ toYAML .big }}"),
		  "123456789012345678901234567890 123456789012345678901234567890 "
		  "123456789012345678901234567890" },
		{ APP("{{ add 1 .port }} {{ printf `%06d %.1f` .port .ratio }} {{ eq .port 8443 }} "
		      "{{ eq .port `8443` }} {{ parseInt .port }}"),
		  "8444 008443 1.5 true true 8443" });
}

static void an_absent_field_can_be_tested_but_not_printed(void **state UNUSED)
{
	static const char no_b[] = "no field \"b\"; the fields are big, db, hosts, none, port,";
	AUTO_RIG struct rig rig = { WITH_APP };

	EACH_ROW(assert_renders, &rig,
		 { APP("{{ if .b }}x{{ end }}{{ with .b.c }}x{{ end }}{{ range .b }}x{{ end }}"),
		   "" },
		 { APP("{{ or .b `d` }} {{ .b | sprig_default `d` }} {{ not .b }} {{ eq .b `x` }} "
		       "{{ or (index . `b` `c`) `d` }} {{ toJSON .none }}"),
		   "d d true false d null" });
	EACH_ROW(assert_fails, &rig, { APP("{{ .b }}"), no_b }, { APP("{{ .b.c }}"), no_b },
		 { APP("{{ index . `b` }}"), no_b }, { APP("{{ $x := .b }}{{ $x }}"), no_b },
		 { APP("{{ .b | toJSON }}"), no_b }, { APP("{{ printf `%v` .b }}"), no_b },
		 { APP("{{ .b | base64Encode }}"), no_b }, { APP("{{ .b | sprig_quote }}"), no_b },
		 { APP("{{ or `` .b }}"), no_b }, { APP("{{ scratch.Set `k` .b }}"), no_b },
		 { APP("{{ .none }}"), "the value is nil" },
		 { APP("{{ urlquery .none }}"), "is nil" },
		 { "{{ .Data }}", "is a `with` missing?" },
		 { "{{ scratch.Get `k` }}", "no field \"k\"" },
		 { "{{ (secret `kv/app`).Data.password }}", "write .Data.data.password" },
		 { "{{ (secret `kv/app`).data }}", "the fields are RequestID, LeaseID," });
	rig.lax = true;
	assert_renders(&rig, APP("{{ .b }} {{ .none }} {{ toJSON .b }} {{ print .b }}"),
		       "<no value> <no value> null <nil>");
}

static void a_syntax_error_names_its_cause_and_place(void **state UNUSED)
{
	AUTO_RIG struct rig rig = { 0 };

	EACH_ROW(assert_fails, &rig,
		 { "é\n é {{ nowhere }}", "t:2:7: unknown function \"nowhere\"" },
		 { "{{ toJson 1 }}", "did you mean \"toJSON\"?" },
		 { "{{ 1 | default 2 }}", "did you mean \"sprig_default\"?" },
		 { "{{ .Data.data.user-name }}", "t:1:19: bad character \"-\" in a field's name; "
						 "write index .Data.data \"user-name\"" },
		 { "{{ .a-b-1 }}", "write index . \"a-b-1\"" },
		 { "{{ $.a-b }}", "write index $ \"a-b\"" },
		 { "a\n{{ if 1 }}\n", "t:2:1: this if has no end" },
		 { "{{ end }}", "t:1:4: unexpected \"end\"" },
		 { "a {{ 1", "t:1:3: unclosed action" },
		 { "{{ (1 }}", "unclosed left parenthesis" },
		 { "{{ \"a }}", "t:1:4: unterminated quoted string" },
		 { "{{ $x }}", "t:1:4: undefined variable $x" },
		 { "{{ break }}", "break outside a range" },
		 { "{{ if false }}{{ plugin `x` }}{{ end }}", "change_script" },
		 { "{{ range nodes }}{{ end }}", "reads only services and keys" },
		 { "{{ sprig_htpasswd `a` `b` }}", "would change the file at every rendering" },
		 { "{{ sprig_must }}", "unknown function" });
}

static void a_function_names_what_is_wrong(void **state UNUSED)
{
	AUTO_RIG struct rig rig = { WITH_APP };

	EACH_ROW(assert_fails, &rig,
		 { "{{ executeTemplate `a` }}",
		   "t:1:4: executeTemplate: template \"a\" is not defined" },
		 { "{{ define `a` }}\n{{ .x.y }}{{ end }}{{ executeTemplate `a` 1 | len }}",
		   "t:2:4: an integer has no field" },
		 { "{{ parseYAML \"a: 1\\n b: 2\" }}",
		   "line 2 of the YAML: mapping values are not" },
		 { "{{ parseYAML \"a: \\x01\" }}", "byte 4 of the YAML: control characters" },
		 { "{{ toTOML (sprig_list nil) }}", "TOML cannot hold nil" },
		 { "{{ sprig_fail (print `a` \"\\n\") }}", "t:1:4: sprig_fail: a\\x0a" },
		 { "{{ sprig_regexMatch `(` `` }}", "bad regular expression" },
		 { "{{ sprig_toJson (divide 0 1.0) }}", "no infinity" },
		 { APP("{{ sprig_toString .none }}"), "the value is nil" },
		 { APP("{{ sprig_list .b }}"), "no field \"b\"" },
		 { APP("{{ sprig_ternary .b 1 true }}"), "no field \"b\"" });
}

/* The rows of docs/templates.md that no comparison with upstream can hold. */
static void sprig_yaml_and_toml_differ_from_upstream_on_purpose(void **state UNUSED)
{
	AUTO_RIG struct rig rig = { WITH_APP };

	EACH_ROW(assert_renders, &rig,
		 { APP("{{ sprig_keys .db }} {{ sprig_values .db }}"), "[k10 k2] [1 on]" },
		 { "{{ $l := split `,` `b,a` }}{{ sprig_sortAlpha $l }} {{ $l }}", "[a b] [b a]" },
		 { "{{ sprig_append nil 1 }} {{ sprig_repeat (sprig_add 1 1) `a` }}", "[1] aa" },
		 { "{{ $m := parseYAML `{on: 1, 80: 2, 443: 3}` }}{{ toJSON $m }} {{ index $m `80` "
		   "}}",
		   "{\"443\":3,\"80\":2,\"on\":1} 2" },
		 { "{{ $m := parseYAML `{a: &x {}, b: *x}` }}{{ $_ := sprig_set $m.a `k` 1 }}{{ $m "
		   "}}",
		   "map[a:map[k:1] b:map[]]" },
		 { "{{ parseJSON `[1, {\"a\": 1, \"b\": null}]` | toTOML }}", "[1.0, {a = 1.0}]" });
}

static void places_are_those_in_the_users_file(void **state UNUSED)
{
	AUTO_RIG struct rig rig = { .options.origin = { "job.hcl", 10, 5, .indent = 4 } };

	assert_fails(&rig, "{{ x }}", "job.hcl:10:8: ");
	assert_fails(&rig, "a\n{{ 1 | divide 0 }}", "job.hcl:11:12: divide: division by zero");
	rig.options.origin = (struct template_origin){ "job.hcl", 3, 9, .one_line = true };
	assert_fails(&rig, "\"\n{{ x }}", "job.hcl:3:16: ");
}

static void file_reads_only_regular_files_and_only_on_the_host(void **state UNUSED)
{
	char dir[] = "/tmp/leasefs-test-XXXXXX";
	AUTO_RIG struct rig rig = { 0 };
	FILE *file;

	assert_int_equal(chdir(mkdtemp(dir)), 0);
	file = fopen("plain", "w");
	fputs("text\n", file);
	fclose(file);
	assert_int_equal(mkfifo("fifo", 0600), 0);
	assert_renders(&rig, "{{ file `plain` }}", "text\n");
	assert_true(rig.output.used_host);
	assert_fails(&rig, "{{ file `fifo` }}", "fifo is not a regular file");
	assert_fails(&rig, "{{ file `later` }}", "later: No such file");
	assert_true(rig.output.used_host);
	assert_fails(&rig, "{{ sockaddr `GetAllInterfaces` }}", "it knows only");
	rig.options.confined = true;
	assert_fails(&rig, "{{ if false }}{{ file `plain` }}{{ end }}", "looks at the host");
	assert_fails(&rig, "{{ sockaddr `GetPrivateIP` }}", "looks at the host");
	assert_int_equal(unlink("plain") + unlink("fifo") + chdir("/") + rmdir(dir), 0);
}

static void note_path(void *paths, const char *path)
{
	buf_printf(paths, "%s;", path);
}

static void the_paths_given_to_file_are_known_or_said_to_be_computed(void **state UNUSED)
{
	static const struct {
		const char *template, *paths;
		bool computed;
	} rows[] = {
		{ "file {{ `file` }}{{ .file `/a` }}{{ file `` }}", "", false },
		{ "{{ file ` /a\n` | toUpper }}{{ `/b` | file }}", "/b;/a;", false },
		{ "{{ define `t` }}{{ print (file `/a`) }}{{ end }}", "/a;", false },
		{ "{{ file `/a` }}{{ file (print `/b`) }}", "/a;", true },
		{ "{{ env `A` | file }}", "", true },
		{ "{{ $p := `/a` }}{{ file $p }}", "", true },
		{ "{{ `/a` | toUpper | file }}", "", true },
	};

	for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
		AUTO_BUF struct buf paths = { 0 };
		struct err err;
		struct template *template =
			template_parse(rows[i].template, strlen(rows[i].template),
				       &(struct template_options){ 0 }, &err);

		assert_non_null(template);
		assert_int_equal(template_host_files(template, note_path, &paths),
				 rows[i].computed);
		assert_string_equal(buf_str(&paths), rows[i].paths);
		template_free(template);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(statements_follow_go),
		cmocka_unit_test(other_delimiters_leave_braces_alone),
		cmocka_unit_test(printf_follows_go),
		cmocka_unit_test(no_error_becomes_output),
		cmocka_unit_test(what_only_nomad_knows_may_be_tested_but_is_never_silently_empty),
		cmocka_unit_test(functions_take_the_piped_value_last),
		cmocka_unit_test(timestamp_has_every_part_of_a_layout),
		cmocka_unit_test(whole_numbers_stay_whole),
		cmocka_unit_test(an_absent_field_can_be_tested_but_not_printed),
		cmocka_unit_test(a_syntax_error_names_its_cause_and_place),
		cmocka_unit_test(a_function_names_what_is_wrong),
		cmocka_unit_test(sprig_yaml_and_toml_differ_from_upstream_on_purpose),
		cmocka_unit_test(places_are_those_in_the_users_file),
		cmocka_unit_test(file_reads_only_regular_files_and_only_on_the_host),
		cmocka_unit_test(the_paths_given_to_file_are_known_or_said_to_be_computed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
