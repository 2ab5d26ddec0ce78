/*
 * Just past each limit a refusal that names it, and just under it a result. The inputs are so large
 * that quadratic work would take hours, and meet the cap on processor time.
 */
#include "backend/base/limits.h"
#include "tests/unit/template_checks.h"

#include <errno.h>
#include <sys/resource.h>

#define CPU_SECONDS 120

/* `open` and `close` are repeated around `middle`, and may have a %zu for the turn. */
static char *nest(size_t count, const char *open, const char *middle, const char *close)
{
	struct buf text = { 0 };

	for (size_t i = 0; i < count; i++) {
		const char *mark = strstr(open, "%zu");

		if (mark)
			buf_printf(&text, "%.*s%zu", (int)(mark - open), open, i);
		buf_add_str(&text, mark ? mark + strlen("%zu") : open);
	}
	buf_add_str(&text, middle);
	for (size_t i = 0; i < count; i++)
		buf_add_str(&text, close);
	return buf_take(&text);
}

static void steps_stop_at_the_limit(void **state UNUSED)
{
	AUTO_RIG struct rig rig = { 0 };

	assert_renders(&rig, "{{ range 999999 }}{{ end }}", "");
	EACH_ROW(assert_fails, &rig, { "{{ range 1000000 }}{{ end }}", "limit of 1,000,000 steps" },
		 { "{{ range loop 9223372036854775807 }}{{ end }}", "steps" },
		 { "{{ define `t` }}{{ if . }}{{ range 2 }}{{ template `t` (subtract 1 $) }}{{ end "
		   "}}"
		   "{{ end }}{{ end }}{{ template `t` 60 }}",
		   "steps" });
}

#define COUNT_DOWN "{{ define `t` }}{{ if . }}{{ template `t` (subtract 1 .) }}{{ end }}{{ end }}"

static void nesting_stops_at_the_limit(void **state UNUSED)
{
	AUTO_RIG struct rig rig = { 0 };

	for (size_t depth = LIMIT_NESTING; depth <= LIMIT_NESTING + 1; depth++) {
		AUTO_FREE char *blocks = nest(depth, "{{ if 1 }}", "1", "{{ end }}");
		AUTO_FREE char *inner = nest(depth, "(", "1", ")"),
			       *parens = nest(1, "{{", inner, "}}");
		AUTO_FREE char *calls = xasprintf(COUNT_DOWN "{{ template `t` %zu }}1", depth - 1);
		AUTO_FREE char *list = nest(depth, "[", "1", "]");
		AUTO_FREE char *json = nest(1, "{{ parseJSON `", list, "` | len }}");
		AUTO_FREE char *yaml = nest(1, "{{ parseYAML `", list, "` | len }}");
		AUTO_FREE char *executions = xasprintf(
			"{{ block `t` 0 }}{{ if . }}{{ $x := executeTemplate `t` (subtract 1 .) "
			"}}{{ end }}{{ end }}{{ executeTemplate `t` %zu }}1",
			depth - 1);
		const char *templates[] = { blocks, parens, calls, json, yaml, executions };

		for (size_t i = 0; i < ARRAY_LEN(templates); i++)
			if (depth == LIMIT_NESTING)
				assert_renders(&rig, templates[i], "1");
			else
				assert_fails(&rig, templates[i], "deeper than the limit of 64");
	}
}

static void no_nesting_overflows_the_stack(void **state UNUSED)
{
	static const char *const users[] = { "print",
					     "toJSON",
					     "toYAML",
					     "toTOML",
					     "sprig_deepCopy",
					     "sprig_deepEqual (scratch.Get `m`)",
					     "mergeMap (scratch.Get `m`)" };
	AUTO_FREE char *open = nest(200000, "{{ with (", "", "");
	AUTO_FREE char *body = nest(60, "{{ range 1 }}", "{{ template `t` }}", "{{ end }}");
	AUTO_FREE char *both = nest(1, "{{ block `t` 1 }}", body, "{{ end }}");
	AUTO_FREE char *parens = nest(1000000, "(", "", ""), *action = nest(1, "{{", parens, "}}");
	AUTO_RIG struct rig rig = { 0 };

	assert_fails(&rig, open, "t:1:");
	assert_fails(&rig, action, "deeper than the limit");
	assert_fails(&rig, both, "deeper than the limit");
	for (size_t i = 0; i < ARRAY_LEN(users); i++) {
		AUTO_FREE char *cycle = xasprintf("{{ scratch.MapSet `m` `k` 1 }}"
						  "{{ scratch.MapSet `m` `k` (scratch.Get `m`) }}"
						  "{{ scratch.Get `m` | %s }}",
						  users[i]);

		assert_fails(&rig, cycle, "deeper than the limit");
	}
}

#define MIB_OF_X "{{ $m := sprig_nindent 1048575 `` | replaceAll ` ` `x` }}"

static void output_stops_at_the_limit(void **state UNUSED)
{
	static const char *const actions[] = {
		"range 8 }}{{ $m }}{{ end }}x{{ ``",
		"indent 9223372036854775807 `a`",
		"replaceAll `` $m $m",
		"sprig_repeat 9223372036854775807 $m",
		"sprig_regexReplaceAllLiteral `x` $m $m",
		"sprig_dict $m (parseJSON `[{},{},{},{},{},{},{},{},{}]`) | toTOML",
		"block `t` $m }}{{ range 5 }}{{ $ }}{{ end }}{{ end }}{{ executeTemplate `t` $m",
		"regexReplaceAll `x` $m $m",
		"join $m (split `` (slice $m 0 9999))",
		"printf `%999999v` (split `` (slice $m 0 9999))",
		"range 40 }}{{ $m = print $m $m }}{{ end",
	};
	AUTO_RIG struct rig rig = { 0 };

	assert_int_equal(rig_render(&rig, MIB_OF_X "{{ range 8 }}{{ $m }}{{ end }}"),
			 TEMPLATE_RENDERED);
	assert_int_equal(rig.output.text.len, LIMIT_FILE_BYTES);
	for (size_t i = 0; i < ARRAY_LEN(actions); i++) {
		AUTO_FREE char *template = xasprintf(MIB_OF_X "{{ %s }}", actions[i]);

		assert_fails(&rig, template, "limit of 8 MiB");
	}
}

static void memory_stops_at_the_limit(void **state UNUSED)
{
	AUTO_RIG struct rig rig = { 0 };

	EACH_ROW(assert_fails, &rig,
		 { MIB_OF_X "{{ range 99 }}{{ $x := print . $m }}{{ end }}", "64 MiB of memory" },
		 { "{{ sprig_untilStep -9223372036854775808 9223372036854775807 1 }}",
		   "64 MiB of memory" },
		 { "{{ $l := sprig_list 1 }}{{ range 40 }}{{ $l = sprig_concat $l $l }}{{ end }}",
		   "64 MiB of memory" },
		 { "{{ $y := `- &0 [x]` }}{{ range 40 }}{{ $y = printf \"%s\\n- &%d [*%d, "
		   "*%[3]d]\" $y (add 1 .) . }}{{ end }}{{ parseYAML $y }}",
		   "64 MiB of memory" },
		 { MIB_OF_X "{{ split `` (print $m $m $m) }}", "64 MiB of memory" },
		 { MIB_OF_X "{{ replaceAll `x` `{},` $m | printf `[%s1]` | parseJSON }}",
		   "64 MiB of memory" });
	assert_renders(
		&rig,
		"{{ $all := `` }}{{ range 5000 }}{{ $all = printf `%s%20d` $all . }}{{ end }}"
		"{{ len $all }} {{ slice $all 99995 }}",
		"100000  4999");
}

static void time_stops_at_the_limit(void **state UNUSED)
{
	AUTO_RIG struct rig rig = { .time_limit_ms = 100 };

	EACH_ROW(assert_fails, &rig,
		 { "{{ $m := indent 999999 `x` }}{{ range 300000 }}{{ $x := sha256Hex $m }}{{ end "
		   "}}",
		   "limit of 100 ms" },
		 { "{{ indent 999999 `x` | regexMatch ` *[yz]` }}", "limit of 100 ms" },
		 { "{{ sprig_until 200000 | sprig_uniq }}", "limit of 100 ms" },
		 { "{{ trim (indent 999999 `x` | replaceAll ` ` `y` | printf `%s `) (indent 999999 "
		   "`x`) }}",
		   "limit of 100 ms" });
	assert_int_equal(rig.err.code, ETIMEDOUT);
	rig.time_limit_ms = 0;
	assert_fails(&rig, "{{ indent 50 `x` | regexMatch `^( +)+$` }}", "match limit");
}

static void a_cancelled_rendering_stops_inside_a_slow_function(void **state UNUSED)
{
	AUTO_RIG struct rig rig = { .cancelled = true };

	assert_fails(&rig, "{{ indent 50 `x` | regexMatch `^( +)+$` }}",
		     "regexMatch: the rendering was cancelled");
	assert_int_equal(rig.err.code, ECANCELED);
	assert_fails(&rig, "{{ range 300000 }}{{ end }}", "cancelled");
}

static void cost_is_linear_in_the_template(void **state UNUSED)
{
	static const struct {
		const char *start, *open, *end;
	} shapes[] = {
		{ "{{ $first := 1 }}", "{{ $v%zu := $first }}", "{{ $first }}" },
		{ "", "{{ define `t%zu` }}x{{ end }}", "1" },
		{ "{{ if 0 }}", "{{ else if 0 }}", "{{ else }}1{{ end }}" },
		{ "{{ 1", " | or 0", " }}" },
		{ "{{ or", " 0", " 1 }}" },
		{ "", "{{/* c */}}", "1" },
	};
	AUTO_RIG struct rig rig = { 0 };

	for (size_t i = 0; i < ARRAY_LEN(shapes); i++) {
		AUTO_FREE char *rest = nest(100000, shapes[i].open, shapes[i].end, "");
		AUTO_FREE char *template = nest(1, shapes[i].start, rest, "");

		assert_renders(&rig, template, "1");
	}
}

static void cost_is_linear_in_the_values(void **state UNUSED)
{
	AUTO_RIG struct rig rig = { 0 };

	EACH_ROW(assert_renders, &rig,
		 { "{{ range 100000 }}{{ scratch.MapSet `m` (print .) . }}{{ end }}"
		   "{{ scratch.Get `m` | toJSON | parseJSON | len }}",
		   "100000" },
		 { "{{ indent 500000 \"\\xff\" | regexReplaceAll ` ` `ab` | split `b` | len }}",
		   "500001" },
		 { "{{ $l := sprig_list }}{{ range 100000 }}{{ $l = sprig_append $l . }}{{ end "
		   "}}{{ toYAML $l | parseYAML | len }}",
		   "100000" });
	rig.options.env = true;
	assert_int_equal(rig_render(&rig, "{{ range 200000 }}V{{ . }}={{ . }}\n{{ end }}"),
			 TEMPLATE_RENDERED);
	assert_int_equal(rig.output.variables.len, rig.output.text.len);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(steps_stop_at_the_limit),
		cmocka_unit_test(nesting_stops_at_the_limit),
		cmocka_unit_test(no_nesting_overflows_the_stack),
		cmocka_unit_test(output_stops_at_the_limit),
		cmocka_unit_test(memory_stops_at_the_limit),
		cmocka_unit_test(time_stops_at_the_limit),
		cmocka_unit_test(a_cancelled_rendering_stops_inside_a_slow_function),
		cmocka_unit_test(cost_is_linear_in_the_template),
		cmocka_unit_test(cost_is_linear_in_the_values),
	};

	setrlimit(RLIMIT_CPU, &(struct rlimit){ CPU_SECONDS, CPU_SECONDS });
#ifndef __SANITIZE_ADDRESS__
	setrlimit(RLIMIT_AS, &(struct rlimit){ 256 * MIB, 256 * MIB });
#endif
	return cmocka_run_group_tests(tests, NULL, NULL);
}
