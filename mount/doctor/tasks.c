/* A task's blocks. Templates are run, since a path may depend on a secret. */
#include "mount/doctor/doctor.h"

#include "fs/task/fields.h"

struct task_check {
	struct doctor *doctor;
	struct task_spec *spec;
	const char *name;

	/* Of the template that is being run. */
	struct map missing;
	bool lacks_others;
};

static struct examined *examine(struct task_check *check, const struct query *query)
{
	struct identity *identity = identity_for(check->doctor, query->provider,
						 check->spec->auth[query->provider], check->name);
	struct examined *examined = map_get_str(&identity->examined, query->key);

	if (examined)
		return examined;
	examined = NEW(struct examined);
	map_put_str(&identity->examined, query->key, examined);
	identity_spare_token(check->doctor, identity);
	if (identity->checks->examine)
		identity->checks->examine(check->doctor, identity, query, examined);
	else if (identity->provider)
		examine_by_reading(check->doctor, identity, query, examined);
	if (!examined->value && *provider_store_hint(query))
		report_finding(&check->doctor->report, SEVERITY_WARNING, "%s was not read%s",
			       query->path, provider_store_hint(query));
	return examined;
}

/* `excuse` follows the error. */
static void report_missing(struct report *report, const struct examined *examined,
			   enum severity severity, const char *excuse)
{
	report_finding(report, severity, "%s%s", examined->missing, excuse);
	if (severity != SEVERITY_OK)
		report_remedy(report, "%s", examined->remedy);
}

static void check_secret_block(struct task_check *check, const struct block_spec *block)
{
	const struct examined *examined = examine(check, &block->query);
	struct report *report = &check->doctor->report;
	struct output *output = output_new(0);
	struct err err;

	if (examined->missing)
		report_missing(report, examined, block->optional ? SEVERITY_OK : SEVERITY_PROBLEM,
			       block->optional ? "; it is optional" : "");
	if (examined->value && fields_render(block, examined->value, output, &err) < 0) {
		report_finding(report, SEVERITY_PROBLEM, "secret %s: %s", block->name, err.text);
		report_remedy(report, "correct the block's path or field names, or the secret");
	}
	output_unref(output);
}

static enum template_answer look_up(void *context, const struct query *query, json_t **value)
{
	struct task_check *check = context;
	struct examined *examined = examine(check, query);

	*value = examined->value;
	if (examined->value)
		return TEMPLATE_VALUE;
	if (!examined->missing) {
		check->lacks_others = true;
		return TEMPLATE_UNKNOWN;
	}
	map_put_str(&check->missing, query->key, examined);
	return TEMPLATE_MISSING;
}

static void check_template(struct task_check *check, const struct block_spec *block)
{
	const struct template_input input = {
		.lookup = look_up,
		.context = check,
		.provider = check->spec->provider,
		.env = check->spec->env,
		.wall_ms = clock_wall(),
		.time_limit_ms = 10 * MINUTE, /* the look-ups' waits count */
	};
	struct report *report = &check->doctor->report;
	struct template_output output = { 0 };
	struct err err;
	enum template_result result = template_render(block->template, &input, &output, &err);
	AUTO_FREE void **missing = map_values(&check->missing);

	for (void **each = missing; *each; each++) {
		if (result == TEMPLATE_RENDERED)
			report_missing(report, *each, SEVERITY_OK, "; the template does without");
		else if (check->lacks_others)
			report_missing(report, *each, SEVERITY_WARNING,
				       "; the template needs it, unless it uses secretOrNil");
		else
			report_missing(report, *each, SEVERITY_PROBLEM, "");
	}
	if (result == TEMPLATE_RENDERED)
		report_finding(report, SEVERITY_OK, "template %s renders", block->name);
	if (result == TEMPLATE_FAILED) {
		report_finding(report, SEVERITY_PROBLEM, "template %s: %s", block->name, err.text);
		report_remedy(report,
			      "correct the template there; `leasefs render` shows its output");
	}
	map_clear(&check->missing, NULL);
	check->lacks_others = false;
	buf_free(&output.text);
	buf_free(&output.variables);
}

void doctor_check_task(struct doctor *doctor, json_t *task)
{
	struct task_check check = { .doctor = doctor, .name = json_get_str(task, "name") };
	struct err err;

	report_heading(&doctor->report, "task %s", check.name);
	check.spec = task_spec_decode(task, &err);
	if (!check.spec) {
		report_finding(&doctor->report, SEVERITY_PROBLEM, "%s", err.text);
		return;
	}
	doctor_check_request_timeout(&doctor->report, check.spec->startup_timeout_ms);
	for (size_t i = 0; i < check.spec->block_count; i++) {
		const struct block_spec *block = &check.spec->blocks[i];

		if (block->template)
			check_template(&check, block);
		else if (block->query.kind == QUERY_TOKEN)
			identity_for(doctor, block->query.provider,
				     check.spec->auth[block->query.provider], check.name);
		else
			check_secret_block(&check, block);
	}
	task_spec_free(check.spec);
}
