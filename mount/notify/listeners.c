/*
 * The kernel numbers the SO_REUSEPORT sockets of an address in the order of their listen(), and
 * moves the last into the place of one that leaves. Between overlaps there is one, so in an overlap
 * the first process's is always 0 and the second's 1. A number too high means any of them.
 */
#include "mount/notify/listeners.h"

#include "backend/base/file.h"
#include "backend/base/timer.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/filter.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <poll.h>
#include <unistd.h>

#define FIRST_PASSED_FD 3
/* The kernel cuts it to net.core.somaxconn. */
#define BACKLOG INT_MAX
/* A handshake ends on the socket where it began. This allows for one lost packet, sent again in 1
 * s. */
#define HANDSHAKE_MS 1500
#define DRAIN_LOOK_MS 10
/* Enough for an IPv6 source: seven comparisons and the result. */
#define LONGEST_FILTER (7 * 3 + 1)

/* The sockets of the first process and of the second. */
enum { SERVING, COMING };

struct held {
	char *name;
	struct address address;
	int fds[2];
	bool steerable;
};

struct filter {
	struct sock_filter code[LONGEST_FILTER];
	unsigned short len;
};

static struct {
	struct held *all, *end;
	int inherited; /* how many sockets a service manager gave the notifier */
	bool overlapping, switched;
	struct timer draining;
	void (*drained)(void);
} self;

static size_t held_count(void)
{
	return (size_t)(self.end - self.all);
}

static void emit(struct filter *filter, struct sock_filter instruction)
{
	filter->code[filter->len++] = instruction;
}

/* A packet goes to the first process unless it has `value` there, counted from its IP header. */
static void require(struct filter *filter, uint16_t size, size_t offset, uint32_t value)
{
	emit(filter, (struct sock_filter)BPF_STMT(BPF_LD | BPF_ABS | size,
						  (uint32_t)(SKF_NET_OFF + (int)offset)));
	emit(filter, (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 1, 0));
	emit(filter, (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SERVING));
}

/* Our own packets have no IP options and no extension headers, so the port has a fixed place. */
static void require_source(struct filter *filter, const struct address *source)
{
	if (source->any.sa_family == AF_INET) {
		require(filter, BPF_B, 0, IPVERSION << 4 | sizeof(struct iphdr) / 4);
		require(filter, BPF_W, offsetof(struct iphdr, saddr),
			ntohl(source->v4.sin_addr.s_addr));
		require(filter, BPF_H, sizeof(struct iphdr), address_port(source));
		return;
	}
	require(filter, BPF_B, 0, 6 << 4);
	require(filter, BPF_B, offsetof(struct ip6_hdr, ip6_nxt), IPPROTO_TCP);
	for (size_t i = 0; i < 4; i++)
		require(filter, BPF_W, offsetof(struct ip6_hdr, ip6_src) + 4 * i,
			ntohl(source->v6.sin6_addr.s6_addr32[i]));
	require(filter, BPF_H, sizeof(struct ip6_hdr), address_port(source));
}

/* Sends all connections to the socket `which`, or only those from `source`. */
static int steer(int fd, uint32_t which, const struct address *source)
{
	struct filter filter = { 0 };
	struct sock_fprog program = { .filter = filter.code };

	if (source)
		require_source(&filter, source);
	emit(&filter, (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, which));
	program.len = filter.len;
	return setsockopt(fd, SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF, &program, sizeof(program));
}

static int set_option(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof(value));
}

static int open_socket(const struct address *wanted, bool shared)
{
	AUTO_CLOSE int fd =
		wanted->everywhere ? socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0) : -1;
	struct address address = *wanted;

	/* Without IPv6, everywhere is 0.0.0.0. */
	if (fd >= 0)
		address = (struct address){
			.v6 = { .sin6_family = AF_INET6, .sin6_port = wanted->v4.sin_port },
			.len = sizeof(address.v6),
		};
	else
		fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (fd < 0 || set_option(fd, SOL_SOCKET, SO_REUSEADDR, true) < 0 ||
	    (shared && set_option(fd, SOL_SOCKET, SO_REUSEPORT, true) < 0) ||
	    (address.any.sa_family == AF_INET6 &&
	     set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, !wanted->everywhere) < 0) ||
	    bind(fd, &address.any, address.len) < 0 || listen(fd, BACKLOG) < 0)
		return -1;
	return fd_take(&fd);
}

/* shutdown() ends it even if some process has kept a copy. */
static void close_socket(int *fd)
{
	if (*fd >= 0)
		shutdown(*fd, SHUT_RDWR);
	fd_close(fd);
}

/*
 * The first socket is made without SO_REUSEPORT, so that it joins nobody and a port in use is
 * noticed. It takes a filter only once it has had company, so it is given some for a moment.
 */
static int make_steerable(struct held *held)
{
	AUTO_CLOSE int company = -1;

	if (held->steerable)
		return 0;
	if (set_option(held->fds[SERVING], SOL_SOCKET, SO_REUSEPORT, true) < 0 ||
	    (company = open_socket(&held->address, true)) < 0 || steer(company, SERVING, NULL) < 0)
		return -1;
	held->steerable = true;
	return 0;
}

/* listen() again undoes a process's shutdown(), and its shorter backlog. */
static int prepare(struct held *held, bool overlap, struct err *err)
{
	if (held->fds[SERVING] < 0)
		held->fds[SERVING] = open_socket(&held->address, false);
	if (held->fds[SERVING] < 0 || listen(held->fds[SERVING], BACKLOG) < 0)
		return err_sys(err, "cannot listen on %s", held->name);
	if (overlap && make_steerable(held) < 0)
		return err_sys(err, "cannot share %s between two processes", held->name);
	return 0;
}

/* Takes the socket that is held for the same address, if there is one. */
static void carry_over(struct held *successor)
{
	for (struct held *held = self.all; held != self.end; held++) {
		if (successor->fds[SERVING] < 0 &&
		    address_covers(&held->address, &successor->address) &&
		    address_covers(&successor->address, &held->address) &&
		    held->address.everywhere == successor->address.everywhere) {
			successor->fds[SERVING] = fd_take(&held->fds[SERVING]);
			successor->steerable = held->steerable;
		}
	}
}

static int count_inherited(void)
{
	const char *pid = getenv("LISTEN_PID"), *text = getenv("LISTEN_FDS");
	long count = pid && text && strtol(pid, NULL, 10) == getpid() ? strtol(text, NULL, 10) : 0;

	return count > 0 && count < sysconf(_SC_OPEN_MAX) ? (int)count : 0;
}

int listeners_hold(const json_t *addresses, bool overlap, struct err *err)
{
	size_t count = json_array_size(addresses);
	AUTO_FREE struct held *wanted = xcalloc(count + 1, sizeof(*wanted));

	for (size_t i = 0; i < count; i++) {
		const char *name = json_string_value(json_array_get(addresses, i));

		if (address_parse_listen(&wanted[i].address, name ? name : "", err) < 0)
			return err_wrap(err, "cannot listen on %s", name ? name : "that");
	}
	listeners_settle();
	for (size_t i = 0; i < count; i++) {
		wanted[i].name = xstrdup(json_string_value(json_array_get(addresses, i)));
		wanted[i].fds[SERVING] = wanted[i].fds[COMING] = -1;
		carry_over(&wanted[i]);
	}
	for (struct held *held = self.all; held != self.end; held++) {
		close_socket(&held->fds[SERVING]);
		free(held->name);
	}
	free(self.all);
	self.inherited = count_inherited();
	self.all = wanted;
	self.end = wanted + count;
	wanted = NULL;
	for (struct held *held = self.all; held != self.end; held++)
		if (prepare(held, overlap, err) < 0)
			return -1;
	return 0;
}

bool listeners_are(const json_t *addresses)
{
	for (size_t i = 0; i < held_count(); i++)
		if (!streq(self.all[i].name, json_string_value(json_array_get(addresses, i))))
			return false;
	return json_array_size(addresses) == held_count();
}

static int open_second(struct held *held, struct err *err)
{
	if (prepare(held, true, err) < 0)
		return -1;
	if (steer(held->fds[SERVING], SERVING, NULL) < 0 ||
	    (held->fds[COMING] = open_socket(&held->address, true)) < 0)
		return err_sys(err, "cannot share %s between two processes", held->name);
	return 0;
}

int listeners_overlap(struct err *err)
{
	listeners_settle();
	for (struct held *held = self.all; held != self.end; held++) {
		if (open_second(held, err) < 0) {
			listeners_settle();
			return -1;
		}
	}
	self.overlapping = true;
	return 0;
}

static bool has_clients_waiting(int fd)
{
	struct pollfd queue = { .fd = fd, .events = POLLIN };

	return poll(&queue, 1, 0) > 0 && queue.revents & POLLIN;
}

static void look_at_queues(struct timer *timer)
{
	for (struct held *held = self.all; held != self.end; held++) {
		if (has_clients_waiting(held->fds[SERVING])) {
			timer_set(timer, timer_now() + DRAIN_LOOK_MS, look_at_queues);
			return;
		}
	}
	self.drained();
}

int listeners_switch(void (*drained)(void), struct err *err)
{
	if (!self.overlapping || !held_count())
		return 0;
	for (struct held *held = self.all; held != self.end; held++) {
		if (steer(held->fds[COMING], COMING, NULL) < 0) {
			err_sys(err, "cannot send the clients of %s to the new process",
				held->name);
			listeners_admit(-1, NULL);
			return -1;
		}
	}
	self.switched = true;
	self.drained = drained;
	timer_set(&self.draining, clock_now() + HANDSHAKE_MS, look_at_queues);
	return 0;
}

bool listeners_drained(void)
{
	return !timer_pending(&self.draining);
}

void listeners_settle(void)
{
	for (struct held *held = self.all; held != self.end; held++) {
		close_socket(&held->fds[self.switched ? SERVING : COMING]);
		if (self.switched)
			held->fds[SERVING] = fd_take(&held->fds[COMING]);
	}
	self.overlapping = self.switched = false;
	timer_cancel(&self.draining);
}

static int newest(const struct held *held)
{
	return held->fds[self.overlapping ? COMING : SERVING];
}

int listeners_pass(int *keep)
{
	AUTO_FREE int *copies = xcalloc(held_count() + 1, sizeof(*copies));
	int first = FIRST_PASSED_FD + self.inherited, beyond = first + (int)held_count();

	if (*keep >= first && *keep < beyond && (*keep = fcntl(*keep, F_DUPFD_CLOEXEC, beyond)) < 0)
		return -1;
	for (size_t i = 0; i < held_count(); i++)
		if ((copies[i] = fcntl(newest(&self.all[i]), F_DUPFD_CLOEXEC, beyond)) < 0)
			return -1;
	/* O_NONBLOCK belongs to the socket, so the last process's would otherwise remain. */
	for (size_t i = 0; i < held_count(); i++)
		if (fcntl(copies[i], F_SETFL, 0) < 0 || dup2(copies[i], first + (int)i) < 0)
			return -1;
	return 0;
}

void listeners_variables(struct buf *out)
{
	const char *names = getenv("LISTEN_FDNAMES");

	if (!held_count())
		return;
	buf_printf(out, "LISTEN_PID=%d%cLISTEN_FDS=%d%cLISTEN_FDNAMES=", getpid(), '\0',
		   self.inherited + (int)held_count(), '\0');
	if (self.inherited && names)
		buf_printf(out, "%s:", names);
	for (int i = 0; i < self.inherited && !names; i++)
		buf_add_str(out, "unknown:");
	for (struct held *held = self.all; held != self.end; held++)
		buf_printf(out, "%u%c", address_port(&held->address),
			   held + 1 < self.end ? ':' : '\0');
}

int listeners_find(const struct address *address)
{
	for (struct held *held = self.all; held != self.end; held++)
		if (address_covers(&held->address, address))
			return newest(held);
	return -1;
}

int listeners_admit(int fd, const struct address *address)
{
	struct address source;

	if (!self.overlapping || self.switched)
		return 0;
	if (fd < 0) {
		for (struct held *held = self.all; held != self.end; held++)
			steer(held->fds[SERVING], SERVING, NULL);
		return 0;
	}
	if (listeners_find(address) < 0)
		return 0;
	/* While `fd` is bound to this port, no client can have it. */
	source = *address;
	source.v4.sin_port = 0;
	if (bind(fd, &source.any, source.len) < 0 || getsockname(fd, &source.any, &source.len) < 0)
		return -1;
	return steer(listeners_find(address), COMING, &source);
}
