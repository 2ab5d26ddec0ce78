#include "mount/render/channel.h"

#include "backend/base/file.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define CHUNK (32 * 1024UL)

void channel_fail(struct channel *channel, int code, const char *format, ...)
{
	va_list args;

	if (channel->failed)
		return;
	channel->failed = true;
	channel->err.code = code;
	va_start(args, format);
	vsnprintf(channel->err.text, sizeof(channel->err.text), format, args);
	va_end(args);
}

bool channel_expect(struct channel *channel, bool is_valid)
{
	if (!is_valid)
		channel_fail(channel, ECHILD, "the renderer gave an answer that is not valid");
	return !channel->failed;
}

/* The clock is read even when there is no need to wait, so an endless answer ends too. */
static bool wait_until_ready(struct channel *channel, short event)
{
	struct pollfd wanted = { channel->fd, event, 0 };

	while (channel->deadline && channel->fd >= 0 && !channel->failed) {
		if (channel->cancelled && *channel->cancelled)
			channel_fail(channel, ECANCELED, "the rendering was cancelled");
		else if (clock_awake() > channel->deadline)
			channel_fail(channel, ETIME, "the renderer did not answer in time");
		else if (poll(&wanted, 1, CANCEL_CHECK_MS) > 0)
			break;
	}
	return !channel->failed;
}

static bool may_retry(ssize_t result)
{
	return result < 0 && (errno == EAGAIN || errno == EINTR);
}

/* If the other end has gone, the next get finds out why. */
void channel_flush(struct channel *channel)
{
	if (channel->fd < 0)
		return;
	for (size_t sent = 0; sent < channel->out.len && wait_until_ready(channel, POLLOUT);) {
		ssize_t len = write(channel->fd, channel->out.data + sent, channel->out.len - sent);

		if (len > 0)
			sent += (size_t)len;
		else if (!may_retry(len))
			break;
	}
	buf_free(&channel->out);
}

static bool fill(struct channel *channel)
{
	channel_flush(channel);
	while (channel->taken == channel->in.len && wait_until_ready(channel, POLLIN)) {
		ssize_t len;

		buf_truncate(&channel->in, 0);
		channel->taken = 0;
		len = read(channel->fd, buf_reserve(&channel->in, CHUNK), CHUNK);
		if (len > 0)
			buf_commit(&channel->in, (size_t)len);
		else if (!may_retry(len))
			channel_fail(channel, ECHILD, "the renderer has ended");
	}
	return !channel->failed;
}

static bool take(struct channel *channel, void *data, size_t len)
{
	for (size_t done = 0, part; done < len && fill(channel); done += part) {
		part = MIN(len - done, channel->in.len - channel->taken);
		memcpy((char *)data + done, channel->in.data + channel->taken, part);
		channel->taken += part;
	}
	return !channel->failed;
}

void channel_put(struct channel *channel, int64_t number)
{
	buf_add(&channel->out, &number, sizeof(number));
}

void channel_put_bytes(struct channel *channel, const void *data, size_t len)
{
	channel_put(channel, (int64_t)len);
	buf_add(&channel->out, data, len);
}

void channel_put_text(struct channel *channel, const char *text)
{
	channel_put_bytes(channel, text, strlen(text));
}

void channel_put_json(struct channel *channel, const json_t *json)
{
	AUTO_BUF struct buf text = { 0 };

	json_write(&text, json);
	channel_put_bytes(channel, text.data, text.len);
}

int64_t channel_get(struct channel *channel, int64_t least, int64_t most)
{
	int64_t number = least;

	take(channel, &number, sizeof(number));
	return channel_expect(channel, number >= least && number <= most) ? number : least;
}

void channel_get_bytes(struct channel *channel, size_t most, struct buf *out)
{
	size_t len = (size_t)channel_get(channel, 0, (int64_t)most);

	if (len && take(channel, buf_reserve(out, len), len))
		buf_commit(out, len);
	else if (len)
		buf_free(out);
}

char *channel_get_text(struct channel *channel, size_t most)
{
	struct buf text = { 0 };

	channel_get_bytes(channel, most, &text);
	channel_expect(channel, strlen(buf_str(&text)) == text.len);
	return buf_take(&text);
}

json_t *channel_get_json(struct channel *channel, size_t most,
			 bool (*may_parse)(const struct buf *text))
{
	AUTO_BUF struct buf text = { 0 };
	json_t *json = NULL;
	struct err ignored;

	channel_get_bytes(channel, most, &text);
	if (!may_parse || may_parse(&text))
		json = json_parse(buf_str(&text), text.len, &ignored);
	channel_expect(channel, json != NULL);
	return json;
}

void channel_free(struct channel *channel)
{
	fd_close(&channel->fd);
	buf_free(&channel->in);
	buf_free(&channel->out);
}
