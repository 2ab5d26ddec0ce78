/* Work that may block or take long, done off the event loop. Submit from the loop thread. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/queue.h>

/* Lanes have their own threads, so a hung disk stops no rendering and the reverse. */
enum job_lane {
	JOB_COMPUTE, /* parsing and rendering; several at once */
	JOB_SLOW,    /* the same for what has proved slow, so that it delays only its like */
	JOB_SANDBOX, /* likewise for sandboxes: these threads wait on their renderers */
	JOB_SANDBOX_SLOW,
	JOB_READ,  /* reading files and the store; several at once */
	JOB_WRITE, /* writing lease state; one at a time, in order */
	JOB_LANES,
};

/* Embed it in its inputs and results, which `run` alone may touch until `done` is called. */
struct job {
	void (*run)(struct job *job);  /* on another thread */
	void (*done)(struct job *job); /* then on the loop thread; it may free the job */
	bool slow, sandboxed;  /* these choose among the lanes that JOB_COMPUTE stands for */
	atomic_bool cancelled; /* `run` may look, and end early */
	struct lane *waits_in;
	TAILQ_ENTRY(job) link;
};

void job_submit(enum job_lane lane, struct job *job);
/* Before its `done`, which is still called. If it has not begun, `run` is not. */
void job_cancel(struct job *job);
