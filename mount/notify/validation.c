/* Runs the `validate` commands of the candidate that is offered, until one fails. */
#include "backend/base/log.h"
#include "mount/notify/notifier.h"

#include <stdio.h>
#include <unistd.h>

static struct {
	struct pinned *candidate;
	void *next;     /* in its manifest's "validate" */
	bool has_run;   /* the command of that block, whose result has not been looked at */
	json_t *passed; /* commands */
	struct helper helper;
	struct report_failure verdict;
} self;

static json_t *commands(void)
{
	return self.candidate ? json_object_get(self.candidate->manifest, "validate") : NULL;
}

static void take_up(struct pinned *candidate)
{
	helper_kill(&self.helper);
	pinned_set(&self.candidate, candidate);
	json_decref(self.passed);
	self.passed = NULL;
	self.next = json_object_iter(commands());
	self.has_run = false;
	self.verdict = (struct report_failure){ 0 };
	self.helper.changed = notifier.step;
}

/* Root runs nothing on another user's variables, and gives that user none of its own but PATH. */
static void run(const json_t *script)
{
	AUTO_FREE char *dir =
		xasprintf("%s/.leasefs/%s", notifier.command->dir, self.candidate->name);
	AUTO_FREE char *path = getenv("PATH") ? xasprintf("PATH=%s", getenv("PATH")) : NULL;
	char *environment[] = { path, NULL };
	struct notify_command command = *notifier.command;
	struct program program;

	command.dir = dir;
	if (geteuid() == 0 && !command.switch_user && self.candidate->owner != 0) {
		command.switch_user = true;
		command.uid = self.candidate->owner;
		command.gid = self.candidate->group;
		command.environment = environment;
	}
	program = program_helper(&command, NULL, self.candidate);
	program.in_directory = true;
	helper_start_script(&self.helper, GUARD_CHECK, program, script, self.candidate->manifest);
	self.has_run = true;
}

static void reject(const char *block, const json_t *script)
{
	log_warn("task %s: %s is rejected: %s %s", dirwatch_name(&notifier.dir), block,
		 json_get_str(script, "command"), helper_failure(&self.helper));
	self.verdict.kind = FAILURE_VALIDATE;
	self.verdict.code = helper_code(&self.helper);
	snprintf(self.verdict.block, sizeof(self.verdict.block), "%s", block);
	self.next = NULL;
}

void validation_step(void)
{
	if (self.candidate != notifier.dir.candidate)
		take_up(notifier.dir.candidate);
	while (self.next && !self.helper.child.alive) {
		json_t *script = json_object_iter_value(self.next);

		if (self.has_run && helper_code(&self.helper) != 0) {
			reject(json_object_iter_key(self.next), script);
		} else if (self.has_run || plan_has_script(self.passed, script) ||
			   !json_get_str(script, "command")) {
			plan_add_script(&self.passed, script);
			self.next = json_object_iter_next(commands(), self.next);
			self.has_run = false;
		} else {
			run(script);
		}
	}
}

void validation_describe(struct report *report)
{
	if (!self.candidate || self.next)
		return;
	snprintf(report->candidate, sizeof(report->candidate), "%s", self.candidate->name);
	report->verdict = self.verdict;
}

void validation_close(void)
{
	take_up(NULL);
}
