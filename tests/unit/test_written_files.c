/* What the configuration makes of writeToFile. */
#include "tests/unit/config_support.h"

#include <string.h>

#define WRITE(path) "{{ `x` | writeToFile " path " `` `` `0400` }}"

static char *const environment[] = { "DIR=/etc/d", NULL };

/* `text` is on line 3. */
static char *template_of(const char *text, const char *attributes)
{
	return xasprintf("template { destination = \"own\" %s\ndata = \"%s\" }", attributes, text);
}

/* `expected` has each written block's name, and after a > where it is copied to. */
static void expect_files(const char *text, const char *attributes, const char *expected)
{
	AUTO_FREE char *body = template_of(text, attributes);
	struct task_spec *spec = spec_from(body, environment);
	AUTO_BUF struct buf found = { 0 };

	for (size_t i = 1; i < spec->block_count; i++) {
		const struct block_spec *block = &spec->blocks[i];
		const json_t *copy = json_array_get(json_object_get(block->places, "copy_to"), 0);

		assert_ptr_equal(block->writer, spec->blocks);
		buf_printf(&found, "%s%s%s%s", found.len ? " " : "", block->name, copy ? ">" : "",
			   copy ? json_string_value(copy) : "");
	}
	assert_string_equal(buf_str(&found), expected);
	task_spec_free(spec);
}

static void expect_refusal(const char *text, const char *attributes, const char *expected)
{
	AUTO_FREE char *body = template_of(text, attributes);
	AUTO_FREE char *task = xasprintf("task \"t\" {\n%s\n}", body);
	struct err err;

	assert_null(config_try(task, environment, &err));
	assert_contains(err.text, expected);
}

static void a_path_may_be_computed_from_what_is_known_at_the_start(UNUSED void **state)
{
	expect_files(WRITE("`./local//a`") WRITE("`/b/c`") WRITE("`/b/c`"), "", "a b/c>/b/c");
	expect_files("{{ $d := env `DIR` }}" WRITE("(print $d `/k`)"), "", "etc/d/k>/etc/d/k");
	expect_files(WRITE("(or (env `UNSET`) `a`)"), "", "a");
	expect_files("{{ with env `UNSET` }}" WRITE(".") "{{ end }}", "", "");
	expect_files("{{ define `d` }}" WRITE(".") "{{ end }}{{ template `d` `a` }}", "", "a");
	expect_files(WRITE("`/a`"), "write_to_file { path = \"/a\" copy_to = [] }", "a");
	expect_files(WRITE("`/a`"), "sandbox_path = \"/\" write_to_file { path = \"/a\" }", "a>/a");
}

static void every_branch_that_a_secret_decides_on_is_planned(UNUSED void **state)
{
	expect_files("{{ if secretOrNil `s` }}" WRITE("`a`") "{{ else if file `/none` }}" WRITE(
			     "`b`") "{{ else }}" WRITE("`c`") "{{ end }}",
		     "", "a b c");
	expect_files("{{ range secrets `s` }}{{ if . }}{{ continue }}{{ end }}" WRITE(
			     "`a`") "{{ else }}" WRITE("`b`") "{{ end }}",
		     "", "a b");
	expect_files("{{ if secretOrNil `s` }}{{ mustEnv `UNSET` }}{{ end }}" WRITE("`a`"), "",
		     "a");
	expect_files(
		"{{ with pkiCert `p` (print `a=` (env `UNSET`) (sockaddr `GetPublicIP`)) }}" WRITE(
			"`a`") "{{ end }}",
		"", "a");
	expect_files("{{ define `d` }}{{ if secretOrNil `s` }}{{ template `d` }}{{ end }}{{ end }}"
		     "{{ template `d` }}" WRITE("`a`"),
		     "", "a");
}

static void what_a_secret_or_the_host_could_choose_is_refused(UNUSED void **state)
{
	static const char unknown[] = "writeToFile: the path must be known when the configuration";

	expect_refusal(WRITE("(secret `s`).Data.path"), "", unknown);
	expect_refusal(WRITE("(file `/etc/hostname`)"), "", unknown);
	expect_refusal("{{ range secrets `s` }}" WRITE("(print `/a/` .)") "{{ end }}", "", unknown);
	expect_refusal("{{ $p := `a` }}{{ if secretOrNil `s` }}{{ $p = `b` }}{{ end }}" WRITE("$p"),
		       "", unknown);
	expect_refusal("{{ writeToFile `a` (secret `s`).Data.u `` `0400` `x` }}", "",
		       "c.hcl:3:12: writeToFile: the user must be known");
	expect_refusal(WRITE("(printf `%s/key` (env `NOMAD_SECRETS_DIR`))"), "",
		       "variable NOMAD_SECRETS_DIR is not set: set it in the task's env block");
}

static void a_mistake_is_refused_when_the_configuration_loads(UNUSED void **state)
{
	expect_refusal("{{ writeToFile `a` `x` }}", "", "wants at least 5 arguments");
	expect_refusal("{{ writeToFile `a` `` `` 0644 `x` }}", "", "argument 4 is");
	expect_refusal("{{ writeToFile `a` `` `` `rw` `x` }}", "", "the mode must be octal");
	expect_refusal("{{ writeToFile `a` `no one` `` `0400` `x` }}", "", "no user \"no one\"");
	expect_refusal(WRITE("`/a/../b`"), "", "path \"/a/../b\" cannot hold \"..\"");
	expect_refusal(WRITE("``"), "", "names no file");
	expect_refusal(WRITE("`secrets/.leasefs/env`"), "", "is reserved");
	expect_refusal(WRITE("`secrets/own`"), "",
		       "also makes \"own\"; give writeToFile's another");
	expect_refusal(WRITE("`own/a`"), "", "would lie inside \"own\"");
	expect_refusal(WRITE("`/a`"), "copy_to = \"/a\"", "already another link or copy");
	expect_refusal(WRITE("`/a`"), "write_to_file { path = \"/b\" }", "never gives \"/b\"");
	expect_refusal(WRITE("`/a`"), "sandbox_path = \"/\"", "needs a write_to_file block");
	expect_refusal("{{ range 65 }}" WRITE("(print .)") "{{ end }}", "", "the limit of 64");
}

static void the_size_limit_holds_for_a_written_file(UNUSED void **state)
{
	AUTO_FREE char *body =
		template_of("{{ $x := printf `%1000000s` `` }}{{ range 9 }}"
			    "{{ writeToFile `a` `` `` `0400` `append` $x }}{{ end }}",
			    "");
	struct task_spec *spec = spec_from(body, NULL);
	struct template_output output = { 0 };
	struct err err;

	assert_int_equal(template_render(spec->blocks[0].template, &(struct template_input){ 0 },
					 &output, &err),
			 TEMPLATE_FAILED);
	assert_contains(err.text, "writeToFile: the output is larger than the limit of 8 MiB");
	task_spec_free(spec);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_SCRATCH(a_path_may_be_computed_from_what_is_known_at_the_start),
		IN_SCRATCH(every_branch_that_a_secret_decides_on_is_planned),
		IN_SCRATCH(what_a_secret_or_the_host_could_choose_is_refused),
		IN_SCRATCH(a_mistake_is_refused_when_the_configuration_loads),
		IN_SCRATCH(the_size_limit_holds_for_a_written_file),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
