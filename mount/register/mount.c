#include "mount/register/mount.h"

#include "backend/base/file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* The keeper may well do it at another try. */
static void on_answer(struct asking *asking, struct answer *answer UNUSED, const struct err *err)
{
	struct sandbox_mount *mount = container_of(asking, struct sandbox_mount, asking);
	struct err passing;

	if (!err || (err->code != ECONNRESET && err->code != ENOTCONN && err->code != EBUSY)) {
		mount->done(mount, err);
		return;
	}
	if (timer_now() - mount->started_at >= BIND_LIMIT_S * SECOND)
		err_code(&passing, ETIMEDOUT, "the mount point did not answer within %d s",
			 BIND_LIMIT_S);
	else
		err_code(&passing, ETIMEDOUT, "%s", err->text);
	mount->done(mount, &passing);
}

static int write_order(const struct sandbox_mount *mount, struct err *err)
{
	size_t size =
		offsetof(struct bind_order, links) + mount->link_count * sizeof(struct bind_link);
	AUTO_FREE struct bind_order *order = NEW(struct bind_order);

	order->started = mount->process->started;
	order->descriptor = mount->descriptor;
	order->executable = mount->executable;
	order->link_count = (uint32_t)mount->link_count;
	if (mount->source)
		snprintf(order->task, sizeof(order->task), "%s", basename(mount->source));
	if (mount->link_count)
		snprintf(order->links_lead_to, sizeof(order->links_lead_to), "%s",
			 mount->links_lead_to);
	for (size_t i = 0; i < mount->link_count; i++) {
		order->links[i].descriptor = mount->links[i].descriptor;
		snprintf(order->links[i].name, sizeof(order->links[i].name), "%s",
			 mount->links[i].name);
	}
	return file_in_memory(order, size, err);
}

int sandbox_mount_start(struct sandbox_mount *mount, struct err *err)
{
	AUTO_CLOSE int order = write_order(mount, err);
	const struct question question = { KEEPER_BIND,
					   .fds = { { mount->connection, order }, 2 } };

	mount->asking.done = on_answer;
	mount->started_at = timer_now();
	return order < 0 ? -1 : ask_later(&mount->asking, &question, err);
}
