#include "mount/keeper/syscalls.h"

#include <errno.h>
#include <linux/netlink.h>
#include <sched.h>
#include <seccomp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#define ALL (FILTER_WORKER | FILTER_PUBLISHER | FILTER_RENDERER | FILTER_MIRROR)
#define NOT_PUBLISHER (ALL & ~FILTER_PUBLISHER)
/* The kernel reads an int from a register of 64 bits. */
#define INT UINT32_MAX

/* Names that an architecture lacks are passed over. */
static const struct group {
	unsigned filters;
	const char *names;
} groups[] = {
	{ ALL, "getpid close exit exit_group restart_syscall rt_sigreturn sigreturn newfstatat "
	       "fstatat64 statx "
	       "recv recvfrom send sendto sendmsg" },
	{ FILTER_PUBLISHER, "openat2 renameat renameat2 unlinkat" },
	{ FILTER_MIRROR, "renameat renameat2 unlinkat mkdirat symlinkat readlinkat getdents64 "
			 "fchmod fchown fchown32" },
	{ NOT_PUBLISHER,
	  "brk mmap mmap2 munmap mremap mprotect madvise mlock2 mlockall "
	  "futex futex_time64 set_robust_list rseq sched_yield sched_getaffinity "
	  "getppid gettid getuid geteuid getgid getegid getuid32 geteuid32 getgid32 "
	  "getegid32 "
	  "getrlimit ugetrlimit getrusage sysinfo uname getrandom "
	  "rt_sigaction rt_sigprocmask sigaltstack signalfd4 "
	  "clock_gettime clock_gettime64 clock_nanosleep clock_nanosleep_time64 gettimeofday time "
	  "read readv pread64 write writev lseek _llseek fcntl fcntl64 fstat fstat64 close_range "
	  "openat poll ppoll ppoll_time64 recvmsg" },
	{ FILTER_WORKER,
	  "epoll_create1 epoll_ctl epoll_wait epoll_pwait eventfd2 pipe2 dup3 memfd_create "
	  "pidfd_open "
	  "timerfd_create timerfd_settime timerfd_settime64 "
	  "inotify_init1 inotify_add_watch inotify_rm_watch "
	  "open stat lstat stat64 lstat64 fstatfs fstatfs64 access faccessat faccessat2 getcwd "
	  "getdents64 "
	  "readlink readlinkat mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2 link "
	  "linkat "
	  "symlink symlinkat umask pwrite64 ftruncate ftruncate64 fallocate flock "
	  "fsync fdatasync syncfs sync_file_range sync_file_range2 "
	  "accept4 bind connect shutdown getsockname getpeername getsockopt setsockopt sendmmsg" },
	{ FILTER_RENDERER, "clone kill tgkill wait4 waitid prctl seccomp" },
#ifdef __SANITIZE_ADDRESS__
	/* For its reports, and to stop the threads when it looks for leaks. */
	{ ALL, "mmap munmap mprotect madvise futex open openat read write readlink stat fstat "
	       "getpid gettid "
	       "getppid rt_sigaction rt_sigprocmask sigaltstack prlimit64 getdents getdents64 "
	       "lseek fcntl "
	       "clock_gettime sched_yield pipe2 clone ptrace wait4 prctl" },
#endif
};

/* Calls that are allowed only with one argument, under a mask, at a value. */
static const struct limited {
	unsigned filters;
	int call;
	unsigned argument;
	scmp_datum_t mask, value;
} limited[] = {
	{ NOT_PUBLISHER, SCMP_SYS(prlimit64), 0, INT, 0 },
/* Threads and no processes. libc falls back on this from clone3(). */
#ifdef __s390__
	{ FILTER_WORKER, SCMP_SYS(clone), 1, CLONE_THREAD, CLONE_THREAD },
#else
	{ FILTER_WORKER, SCMP_SYS(clone), 0, CLONE_THREAD, CLONE_THREAD },
#endif
	{ FILTER_WORKER, SCMP_SYS(socket), 0, INT, AF_INET },
	{ FILTER_WORKER, SCMP_SYS(socket), 0, INT, AF_INET6 },
	{ FILTER_WORKER, SCMP_SYS(socketpair), 1, 0xf, SOCK_STREAM },
	{ FILTER_WORKER, SCMP_SYS(socketpair), 1, 0xf, SOCK_SEQPACKET },
	{ FILTER_WORKER, SCMP_SYS(ioctl), 1, INT, FIONREAD },
	{ FILTER_WORKER, SCMP_SYS(ioctl), 1, INT, FIONBIO },
	{ FILTER_WORKER, SCMP_SYS(ioctl), 1, INT, SIOCGIFINDEX },
	{ FILTER_WORKER, SCMP_SYS(prctl), 0, INT, PR_SET_NAME },
	{ FILTER_WORKER, SCMP_SYS(prctl), 0, INT, PR_SET_PDEATHSIG },
	/* Signal 0 sends nothing. */
	{ FILTER_WORKER, SCMP_SYS(tgkill), 2, INT, 0 },
};

static int allow_if(scmp_filter_ctx rules, int call, unsigned argument, scmp_datum_t mask,
		    scmp_datum_t value)
{
	return seccomp_rule_add(rules, SCMP_ACT_ALLOW, call, 1,
				SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, mask, value));
}

static int allow_group(scmp_filter_ctx rules, const char *names)
{
	AUTO_FREE char *copy = xstrdup(names);
	int result = 0;

	for (char *rest = copy, *name; !result && (name = strsep(&rest, " "));)
		result = seccomp_rule_add(rules, SCMP_ACT_ALLOW, seccomp_syscall_resolve_name(name),
					  0);
	return result;
}

/* As uid 0 it could ask systemd or Docker for anything. Others may need a resolver's socket. */
static int allow_for_worker(scmp_filter_ctx rules)
{
	scmp_datum_t self = (scmp_datum_t)getpid();

	return allow_if(rules, SCMP_SYS(tgkill), 0, INT, self) ||
	       allow_if(rules, SCMP_SYS(rt_tgsigqueueinfo), 0, INT, self) ||
	       seccomp_rule_add(rules, SCMP_ACT_ALLOW, SCMP_SYS(socket), 2,
				SCMP_A0(SCMP_CMP_EQ, AF_NETLINK),
				SCMP_A2(SCMP_CMP_EQ, NETLINK_ROUTE)) ||
	       (geteuid() != 0 && allow_if(rules, SCMP_SYS(socket), 0, INT, AF_UNIX));
}

int syscalls_restrict(enum filter filter, struct err *err)
{
	scmp_filter_ctx rules = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
	int result = !rules;

	for (size_t i = 0; i < ARRAY_LEN(groups) && !result; i++)
		if (groups[i].filters & filter)
			result = allow_group(rules, groups[i].names);
	for (const struct limited *rule = limited; rule < limited + ARRAY_LEN(limited) && !result;
	     rule++)
		if (rule->filters & filter)
			result = allow_if(rules, rule->call, rule->argument, rule->mask,
					  rule->value);
	if (!result && filter == FILTER_WORKER)
		result = allow_for_worker(rules);
	if (result)
		err_set(err, "libseccomp cannot build it");
	else if ((result = seccomp_load(rules)))
		err_sys(err, "the kernel refused it");
	seccomp_release(rules);
	return result ? -1 : 0;
}
