/* The times in an injected task's spec, which follow from its job's. */
#include "backend/base/limits.h"
#include "mount/inject/task.h"

#define DEFAULT_RESTART_DELAY_MS (15 * SECOND)
#define DEFAULT_MIN_HEALTHY_MS (10 * SECOND)
#define DEFAULT_HEALTHY_DEADLINE_MS (5 * MINUTE)
/* A container that has failed runs for a moment, for its log; an exec task for its whole wait. */
#define LEAST_HEALTHY_CONTAINER_MS SECOND
#define LEAST_HEALTHY_EXEC_MS (4 * SECOND)
#define LONGEST_STARTUP_MS (30 * SECOND)
/* For Nomad to notice the end, and for the driver to start the task again. */
#define RESTART_MARGIN_MS (30 * SECOND)

/* Nomad adds up to a quarter to the delay. In the mode "delay" it may sit out the whole interval.
 */
msec_t timing_linger(const struct job_task *task)
{
	msec_t delay = task_duration(task, "RestartPolicy", "Delay", DEFAULT_RESTART_DELAY_MS);
	const json_t *attempts = task_setting(task, "RestartPolicy", "Attempts");
	msec_t longest = attempts && json_integer_value(attempts) == 0 ? 0 : delay + delay / 4;

	if (streq(json_string_value(task_setting(task, "RestartPolicy", "Mode")), "delay"))
		longest = msec_max(longest, task_duration(task, "RestartPolicy", "Interval",
							  task_is_batch(task) ? DAY : 30 * MINUTE));
	return msec_min((longest + RESTART_MARGIN_MS + SECOND - 1) / SECOND * SECOND,
			LIMIT_LINGER_HOURS * HOUR);
}

msec_t timing_min_healthy(const struct job_task *task)
{
	const json_t *parallel = task_setting(task, "Update", "MaxParallel");

	if (task_is_batch(task) || (parallel && json_integer_value(parallel) == 0))
		return 0;
	return msec_max(task_duration(task, "Update", "MinHealthyTime", DEFAULT_MIN_HEALTHY_MS),
			task->driver == DRIVER_EXEC ? LEAST_HEALTHY_EXEC_MS
						    : LEAST_HEALTHY_CONTAINER_MS);
}

msec_t timing_startup(const struct job_task *task)
{
	if (task->driver != DRIVER_EXEC)
		return 0;
	return msec_min(timing_min_healthy(task) * 3 / 4 / SECOND * SECOND, LONGEST_STARTUP_MS);
}

msec_t timing_ready(const struct job_task *task)
{
	msec_t deadline = task_duration(task, "Update", "HealthyDeadline", 0);

	return msec_min(deadline ? deadline : DEFAULT_HEALTHY_DEADLINE_MS,
			LIMIT_DELAY_HOURS * HOUR);
}
