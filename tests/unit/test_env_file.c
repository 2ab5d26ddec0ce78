#include "backend/base/limits.h"
#include "tests/unit/template_checks.h"

#define PW "{{ (secret `f`).Data.pw }}"
#define PW_JSON "{{ (secret `f`).Data.pw | toJSON }}"
#define CHANGED "variable PW: parsing would change the secret"

/* In `expected`, ; ends each variable. */
static void assert_sets(struct rig *rig, const char *template, const char *expected)
{
	struct buf *variables = &rig->output.variables;

	if (rig_render(rig, template) != TEMPLATE_RENDERED)
		fail_msg("%s: %s", template, rig->err.text);
	for (size_t i = 0; i < variables->len; i++)
		if (!variables->data[i])
			variables->data[i] = ';';
	assert_string_equal(buf_str(variables), expected);
}

static void lines_follow_nomads_rules(void **state UNUSED)
{
	AUTO_RIG struct rig rig = { .options.env = true };

	EACH_ROW(assert_sets, &rig, { "", "" }, { "A = b c  # x", "A=b c;" },
		 { "A=a\\nb", "A=a\\nb;" }, { "A=\"a\\nb\"", "A=a\nb;" },
		 { "A=\"\\u003c\"", "A=<;" }, { "A==x", "A==x;" }, { "A=", "A=;" },
		 { "export A=$B", "A=$B;" }, { "export=1", "export=1;" }, { "A=é # c", "A=é;" },
		 { "A=# c", "A=;" }, { "A=a' #\\'\" b \" # c", "A=a #\\ b ;" },
		 { "A=\"\\ud83d\\ude42\\/\"", "A=🙂/;" }, { "a.b/c_1=1", "a.b/c_1=1;" },
		 { "B=1\n\n  # B=2\nA=2\nB=3\n", "A=2;B=3;" },
		 { "\xef\xbb\xbf\tA\t=\t1\t# c\r\nB=2\r\n", "A=1;B=2;" });
	assert_renders(&rig, " A='1' # kept", " A='1' # kept");
}

static void a_bad_line_rejects_the_file(void **state UNUSED)
{
	AUTO_RIG struct rig rig = { .options.env = true };

	EACH_ROW(assert_fails, &rig,
		 { "B=1\nA=it's",
		   "t:2:1: line 2 of the env file: variable A: a quote is not closed" },
		 { "A-B=1", "line 1 of the env file: a name must match" },
		 { "1A=1", "a name must" }, { "=1", "a name must" },
		 { "A", "line 1 of the env file: no \"=\"" },
		 { "A=\"a\nb\"", "no value spans lines" }, { "A=\"\\x41\"", "an escape" },
		 { "A=\"\\ud83d\"", "an escape" }, { "A=\"\\", "an escape" },
		 { "A=a\bb", "a control" }, { "A=\"\\u0000\"", "a NUL" });
}

static void with_field(void (*check)(struct rig *, const char *, const char *), const char *field,
		       const char *template, const char *expected)
{
	AUTO_JSON json_t *value = json_string(field);
	AUTO_RIG struct rig rig = { .options.env = true, .field = value };

	check(&rig, template, expected);
	assert_null(strstr(rig.err.text, "MARK"));
}

static void a_secret_that_survives_parsing_is_taken(void **state UNUSED)
{
	with_field(assert_sets, "a'b\"c\\d#e $f", "PW=" PW_JSON, "PW=a'b\"c\\d#e $f;");
	with_field(assert_sets, "one\ntwo\n", "PW=" PW_JSON, "PW=one\ntwo\n;");
	with_field(assert_sets, "pa#s's", "PW=\"" PW "\"", "PW=pa#s's;");
	with_field(assert_sets, "p\\a\"#", "PW='" PW "'", "PW=p\\a\"#;");
	with_field(assert_sets, " pass\r\n", "PW=" PW " # c\nB=1", "B=1;PW=pass;");
	with_field(assert_sets, "a\\b=c d", "PW=x" PW "y", "PW=xa\\b=c dy;");
	with_field(assert_sets, "A=1\nB='2' # c", "  " PW, "A=1;B=2;");
	with_field(assert_sets, "NAME", PW "=" PW, "NAME=NAME;");
	with_field(assert_sets, "pa#ss", "A=1 # " PW "\n# " PW, "A=1;");
	with_field(assert_sets, "pa#ss", "PW={{ (secret `f`).Data.pw | trimSpace }}", "PW=pa;");
}

static void a_secret_is_never_changed_silently(void **state UNUSED)
{
	static const struct {
		const char *field, *template;
	} cases[] = {
		{ "MARK#ss", "PW=" PW },
		{ "#MARK", "PW=" PW },
		{ "MARK # x", "PW=" PW },
		{ "MARK'b'c", "PW=" PW },
		{ "\"MARK\"", "PW=" PW },
		{ "MARK'", "PW=" PW },
		{ "x\nMARK=y", "PW=" PW },
		{ "\nMARK=y", "PW=" PW },
		{ "MARK\n", "PW=" PW "B=1" },
		{ "MARK\n", "PW=\"" PW "\"" },
		{ "MARK\\n", "PW=\"" PW "\"" },
		{ "MARK\"\"", "PW=\"" PW "\"" },
		{ "nMARK", "PW=\"\\" PW "\"" },
		{ "MARK''", "PW='" PW "'" },
		{ "MARK", "PW=a#" PW },
		{ "MARK#", "export PW=pg://u:" PW "@h" },
		{ "MARK#", "{{ $p := (secret `f`).Data.pw }}PW={{ $p }}" },
		{ "MARK#", "PW={{ index (secret `f`).Data `pw` }}" },
		{ "MARK#",
		  "{{ range $k, $v := (secret `f`).Data }}{{ toUpper $k }}={{ $v }}{{ end }}" },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		with_field(assert_fails, cases[i].field, cases[i].template, CHANGED);
	with_field(assert_fails, "MARK#", "A=1\nPW=" PW, "t:2:7: line 2 of the env file: " CHANGED);
	with_field(assert_fails, "MARK#", "PW=" PW, "| toJSON");
	with_field(assert_fails, "x\nMARK=y", "# " PW, "would change");
}

static void a_name_from_a_secret_is_not_shown(void **state UNUSED)
{
	with_field(assert_fails, "MARK='", PW, "a quote is not closed");
	with_field(assert_fails, "A=1\nMARK='", "{{ (secret `f`).Data.pw | trimSpace }}", "line 2");
	with_field(assert_fails, "MARK", "X" PW "='", "a quote is not closed");
	with_field(assert_fails, "MARK-1=1", PW, "a name must match");
}

static void a_cr_alone_hides_no_line(void **state UNUSED)
{
	AUTO_RIG struct rig rig = { .options.env = true };

	EACH_ROW(assert_fails, &rig,
		 { "# settings\rA=1\r", "line 1 of the env file: a CR without an LF" },
		 { "A=1 # c\rB=2", "a CR without an LF" },
		 { "A=1\rB=2\r", "end the lines with LF or CRLF" });
	with_field(assert_fails, "# MARK\rA=1", PW, "a CR without an LF");
	with_field(assert_fails, "MARK\rA=1", "PW=" PW, CHANGED);
}

static void a_name_that_the_author_did_not_write_steers_nothing(void **state UNUSED)
{
	AUTO_RIG struct rig rig = {
		.options.env = true,
		.secrets = "{'vault read s': {'data': {'LD_PRELOAD': 'x', 'PATH': 'x', "
			   "'pythonpath': 'x', 'NODE_ENV': 'x'}},"
			   "'vault list l': {'data': {'keys': ['BASH_ENV', 'B']}},"
			   "'nomad read v': {'data': {'LEASEFS_DIR': 'x', 'USER': 'x'}}}"
	};

	assert_sets(&rig,
		    "PATH=/bin\n{{ range $k, $v := (secret `s`).Data }}{{ toUpper $k }}={{ $v "
		    "}}\n{{ $k }}=y\n{{ end }}",
		    "NODE_ENV=y;PATH=/bin;pythonpath=y;");
	assert_string_equal(rig.output.left_out, "LD_PRELOAD, PATH, PYTHONPATH");
	EACH_ROW(assert_sets, &rig,
		 { "{{ range $k, $v := (secret `s`).Data }}{{ printf `%s=%s` $k $v | println }}{{ "
		   "end }}",
		   "NODE_ENV=x;pythonpath=x;" },
		 { "{{ range secrets `l` }}export {{ . }} = 1\n{{ end }}", "B=1;" },
		 { "{{ range secrets `l` }}{{ scratch.MapSet `m` . 1 }}{{ end }}{{ range $k, $v := "
		   "scratch.Get `m` }}{{ $k }}=1\n{{ end }}",
		   "B=1;" },
		 { "{{ range secrets `l` }}{{ index (split `,` .) 0 }}=1\n{{ end }}", "B=1;" },
		 { "{{ range (nomadVar `v`).Tuples }}{{ .K }}={{ .V }}\n{{ end }}", "USER=x;" },
		 { "{{ range (nomadVar `v`).Keys }}APP_{{ . }}=1\n{{ end }}",
		   "APP_LEASEFS_DIR=1;APP_USER=1;" });
	with_field(assert_sets, "A=1\nIFS=x\nGCONV_PATH=x", PW, "A=1;");
	with_field(assert_sets, "x\nNODE_OPTIONS=x", "PW={{ (secret `f`).Data.pw | trimSpace }}",
		   "PW=x;");
	with_field(assert_sets, "x\nPATH=x", "{{ printf `PW=%s` (secret `f`).Data.pw }}", "PW=x;");
	with_field(assert_sets, "ATH", "P" PW "=x", "");
	with_field(assert_sets, "=/x #", "ENV{{ (secret `f`).Data.pw | trimSpace }}=1", "");
	with_field(assert_sets, "{\"PATH\": 1}",
		   "{{ range $k, $v := parseJSON (secret `f`).Data.pw }}{{ $k }}=1{{ end }}", "");
	with_field(assert_sets, "{PATH: 1}",
		   "{{ range $k, $v := parseYAML (secret `f`).Data.pw }}{{ $k }}=1{{ end }}", "");
	with_field(assert_sets, "PATH",
		   "{{ range sprig_dict (secret `f`).Data.pw 1 | sprig_keys }}{{ . }}=1{{ end }}",
		   "");
	with_field(assert_sets, "PAPATH=TH=x",
		   "{{ sprig_replace `PATH=` `` (secret `f`).Data.pw }}", "");
	with_field(assert_sets, "x\nPATH=x",
		   "{{ define `t` }}PW=" PW "{{ end }}{{ executeTemplate `t` | trimSpace }}",
		   "PW=x;");
	with_field(assert_fails, "MARK#",
		   "{{ define `t` }}PW=" PW "{{ end }}{{ executeTemplate `t` }}", CHANGED);
	with_field(assert_fails, "MARK#", "PW={{ sprig_list (secret `f`).Data.pw | sprig_first }}",
		   CHANGED);
}

static void a_name_that_the_author_wrote_is_allowed(void **state UNUSED)
{
	static const char *const templates[] = {
		"PATH=" PW,
		"{{ `PATH` }}=" PW,
		"{{ toUpper `path` }}=" PW,
		"{{ $n := `PATH` }}{{ $n }}=" PW,
		"{{ printf `PATH=%s` (secret `f`).Data.pw }}",
		"{{ print `PATH=` (secret `f`).Data.pw | trimSpace }}",
		"{{ define `t` }}PATH=" PW "{{ end }}{{ executeTemplate `t` | trimSpace }}",
		"{{ define `t` }}# {{ println (secret `f`).Data.pw }}PATH=/x{{ end }}{{ "
		"executeTemplate `t` }}",
		"{{ range $k, $v := sprig_dict `PATH` (secret `f`).Data.pw }}{{ $k }}={{ $v }}{{ "
		"end }}",
		"{{ range $k, $v := parseYAML `PATH: /x` }}{{ $k }}={{ $v }}{{ end }}",
		"{{ range split `,` `PATH` }}{{ . }}=/x{{ end }}",
		"{{ range $k, $v := parseJSON `{\"PATH\": \"/x\"}` }}{{ $k }}={{ $v }}{{ end }}",
		"# {{ println (secret `f`).Data.pw }}PATH=/x",
	};

	for (size_t i = 0; i < ARRAY_LEN(templates); i++)
		with_field(assert_sets, "/x", templates[i], "PATH=/x;");
}

static void what_is_left_out_is_named_without_any_part_of_a_value(void **state UNUSED)
{
	AUTO_JSON json_t *field = json_string("LD_MARK=1\nLD_MARK2=1\nPATH=MARK");
	AUTO_RIG struct rig rig = { .options.env = true, .field = field };

	assert_sets(&rig, PW, "");
	assert_string_equal(rig.output.left_out, "LD_*, PATH");
}

static void a_value_must_fit_an_environment(void **state UNUSED)
{
	AUTO_FREE char *text = xcalloc(LIMIT_VARIABLE_BYTES, 1);
	AUTO_JSON json_t *field = json_stringn("a\0b", 3);
	AUTO_RIG struct rig rig = { .options.env = true, .field = field };

	assert_fails(&rig, "PW=" PW_JSON, "variable PW: the value has a NUL");
	memset(text, 'x', LIMIT_VARIABLE_BYTES - sizeof("PW="));
	json_string_set(field, text);
	assert_int_equal(rig_render(&rig, "PW=" PW_JSON), TEMPLATE_RENDERED);
	assert_int_equal(rig.output.variables.len, LIMIT_VARIABLE_BYTES);
	assert_fails(&rig, "PW=x" PW_JSON, "variable PW: the value is longer than the limit");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(lines_follow_nomads_rules),
		cmocka_unit_test(a_bad_line_rejects_the_file),
		cmocka_unit_test(a_secret_that_survives_parsing_is_taken),
		cmocka_unit_test(a_secret_is_never_changed_silently),
		cmocka_unit_test(a_name_from_a_secret_is_not_shown),
		cmocka_unit_test(a_cr_alone_hides_no_line),
		cmocka_unit_test(a_name_that_the_author_did_not_write_steers_nothing),
		cmocka_unit_test(a_name_that_the_author_wrote_is_allowed),
		cmocka_unit_test(what_is_left_out_is_named_without_any_part_of_a_value),
		cmocka_unit_test(a_value_must_fit_an_environment),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
