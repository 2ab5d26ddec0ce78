/* The worker's way to renderers, through the server of server.h. */
#pragma once

#include "mount/render/channel.h"

/* Loop thread. `ask` requests a server: when one is first needed, or the last has stopped serving.
 */
void render_client_start(void (*ask)(void));
/* Loop thread. Takes the other end of the server's socket, in the place of any earlier one. */
void render_client_attach(int socket);

/* One renderer. The calls below block, so they are for a job's thread. Nothing it says is trusted.
 */
struct render_process {
	struct channel channel;
	msec_t cpu_ms;
	int64_t peak_kib;
};

/* Starts one, and fills in all of `process`. If it cannot, the channel has failed. */
void render_process_start(struct render_process *process, const atomic_bool *cancelled);
/* The type of its next message, or 0 once the channel has failed. */
enum render_message render_process_next(struct render_process *process);
/* Has it killed. `name` is for the log. */
void render_process_end(struct render_process *process, const char *name);
