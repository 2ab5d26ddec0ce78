/* Work that may block or take long, done off the event loop. Submit from the loop thread. */
#pragma once

#include <stdbool.h>
#include <sys/queue.h>

/* Lanes have their own threads, so a hung disk stops no rendering and the reverse. */
enum job_lane {
	JOB_COMPUTE, /* parsing and rendering; several at once */
	JOB_HEAVY,   /* the same for what has proved slow, so that it delays only its like */
	JOB_READ,    /* reading files and the store; several at once */
	JOB_WRITE,   /* writing lease state; one at a time, in order */
	JOB_LANES,
};

/* Embed it in its inputs and results, which `run` alone may touch until `done` is called. */
struct job {
	void (*run)(struct job *job);  /* on another thread */
	void (*done)(struct job *job); /* then on the loop thread; it may free the job */
	bool heavy;                    /* JOB_COMPUTE then means JOB_HEAVY */
	TAILQ_ENTRY(job) link;
};

void job_submit(enum job_lane lane, struct job *job);
