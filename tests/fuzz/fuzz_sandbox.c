/* The sandbox protocol: bytes from a stranger, all the way to a task's spec. */
#include "backend/provider/credential.h"
#include "mount/register/spec.h"
#include "mount/render/renderer.h"

#include <string.h>

/* Whatever was sent, the task is the caller's, and has no login that is read from the host. */
static void check_confined(const struct task_spec *spec)
{
	const char *at = strchr(spec->name, '@');

	if (!spec->sandboxed || spec->uid != 1234 || !at || !streq(at, "@7.9") ||
	    strchr(spec->name, '/') || spec->name[0] == '.')
		abort();
	for (size_t i = 0; i < PROVIDER_KINDS; i++)
		if (json_object_get(spec->auth[i], "file") ||
		    json_object_get(spec->auth[i], "role_id_file"))
			abort();
	for (size_t i = 0; i < spec->block_count; i++)
		if (spec->blocks[i].uid != 1234 || spec->blocks[i].gid != 1234 ||
		    (!spec->blocks[i].is_template &&
		     spec->blocks[i].query.provider == PROVIDER_LOCAL))
			abort();
}

/* Both ends of the channel, in one process. The worker takes whatever an honest renderer says. */
static struct task_spec *read_spec(const struct protocol_message *message,
				   const struct sandbox_caller *caller, struct buf *needs)
{
	struct render_process process = { .channel.fd = -1 };
	struct channel renderer = { .fd = -1 };
	struct task_spec *spec;
	struct err err;

	sandbox_spec_send(&process, message, caller);
	buf_add(&renderer.in, process.channel.out.data, process.channel.out.len);
	renderer_serve(&renderer);
	buf_add(&process.channel.in, renderer.out.data, renderer.out.len);
	spec = sandbox_spec_receive(&process, caller, needs, &err);
	if (!spec && str_after(err.text, "the renderer gave"))
		abort();
	channel_free(&renderer);
	channel_free(&process.channel);
	return spec;
}

static void read_request(const struct buf *bytes)
{
	static char name[] = "7.9", map[] = "0 1234 1\n";
	const struct sandbox_caller caller = { name, 1234, 1234, map, map };
	struct sandbox_link links[PROTOCOL_LINKS];
	AUTO_BUF struct buf needs = { 0 };
	struct protocol_message message, answer;
	struct task_spec *spec;
	struct err err;

	if (protocol_decode(bytes, &message, &err) != 0)
		return;
	protocol_find_number(&message, TAG_MOUNT_POINT);
	spec = read_spec(&message, &caller, &needs);
	if (spec) {
		check_confined(spec);
		sandbox_spec_links(&message, spec, links, &err);
		task_spec_free(spec);
	}
	if (needs.len && needs.len < PROTOCOL_MESSAGE_BYTES &&
	    protocol_decode(&needs, &answer, &err) != 0)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_BUF struct buf bytes = { 0 }, framed = { 0 };

	buf_add(&bytes, data, size);
	read_request(&bytes);
	credential_wholeness("eyJh.eyJi.c2ln", buf_str(&bytes));
	/* Mutations seldom keep the lengths right, so the bytes also go in as a spec. */
	protocol_begin(&framed, MESSAGE_REGISTER);
	protocol_add(&framed, TAG_SPEC, data, size);
	protocol_add_str(&framed, TAG_FILE_NAME, "t");
	protocol_add_str(&framed, TAG_FILE_DATA, "token");
	read_request(&framed);
	return 0;
}
