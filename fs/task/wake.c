#include "fs/task/internal.h"

#define BLOCKS_PER_MS 100

/* A step looks at every block, so a large task takes its news in batches. */
void task_wake(struct task *task)
{
	msec_t gap = (msec_t)task->spec->block_count / BLOCKS_PER_MS;

	timer_set_by(&task->step, msec_max(timer_now(), task->stepped_at + gap), task->on_step);
}
