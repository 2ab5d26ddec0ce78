#include "mount/render/confine.h"

#include "backend/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

static const struct {
	int resource;
	rlim_t most;
} limits[] = {
	{ RLIMIT_CPU, RENDER_CPU_SECONDS },
	{ RLIMIT_CORE, 0 },
#ifndef __SANITIZE_ADDRESS__ /* which reserves terabytes */
	{ RLIMIT_AS, RENDER_MEMORY_BYTES },
#endif
};

/* libseccomp passes over the calls that an architecture lacks. */
static const int always[] = {
	SCMP_SYS(brk),
	SCMP_SYS(munmap),
	SCMP_SYS(mremap),
	SCMP_SYS(madvise),
	SCMP_SYS(mlock2),
	SCMP_SYS(clock_gettime),
	SCMP_SYS(clock_gettime64),
	SCMP_SYS(getrusage),
	SCMP_SYS(futex),
	SCMP_SYS(sysinfo), /* qsort() */
	SCMP_SYS(getpid),
	SCMP_SYS(gettid),
	SCMP_SYS(rt_sigprocmask),
	SCMP_SYS(rt_sigreturn),
	SCMP_SYS(restart_syscall),
	SCMP_SYS(exit_group),
#ifdef __SANITIZE_ADDRESS__ /* which must be able to write its report */
	SCMP_SYS(sigaltstack),
	SCMP_SYS(write),
#endif
};

static int lower_limits(struct err *err)
{
	for (size_t i = 0; i < ARRAY_LEN(limits); i++) {
		struct rlimit limit;

		if (getrlimit(limits[i].resource, &limit) < 0)
			return err_sys(err, "cannot read its limits");
		if (limit.rlim_cur > limits[i].most)
			limit.rlim_cur = limits[i].most;
		limit.rlim_max = limit.rlim_cur;
		if (setrlimit(limits[i].resource, &limit) < 0)
			return err_sys(err, "cannot lower its limits");
	}
	return 0;
}

static int add_rules(scmp_filter_ctx filter, int socket)
{
	const struct {
		int call;
		struct scmp_arg_cmp only_if;
	} sometimes[] = {
		{ SCMP_SYS(read), SCMP_A0(SCMP_CMP_EQ, (scmp_datum_t)socket) },
		{ SCMP_SYS(write), SCMP_A0(SCMP_CMP_EQ, (scmp_datum_t)socket) },
		{ SCMP_SYS(mmap), SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0) },
		{ SCMP_SYS(mmap2), SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0) },
		{ SCMP_SYS(mprotect), SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0) },
		{ SCMP_SYS(tgkill), SCMP_A0(SCMP_CMP_EQ, (scmp_datum_t)getpid()) }, /* abort() */
#ifdef __SANITIZE_ADDRESS__
		{ SCMP_SYS(open), SCMP_A1(SCMP_CMP_EQ, O_WRONLY | O_CREAT | O_TRUNC) },
		{ SCMP_SYS(openat), SCMP_A2(SCMP_CMP_EQ, O_WRONLY | O_CREAT | O_TRUNC) },
#endif
	};
	int result = 0;

	for (size_t i = 0; i < ARRAY_LEN(always) && result == 0; i++)
		result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, always[i], 0);
	for (size_t i = 0; i < ARRAY_LEN(sometimes) && result == 0; i++)
		result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, sometimes[i].call, 1,
					  sometimes[i].only_if);
	return result;
}

int render_confine(int socket, struct err *err)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
	int result = filter ? add_rules(filter, socket) : -ENOMEM;

	close_all_but(&socket, 1);
#ifndef __SANITIZE_ADDRESS__ /* UBSan reports on standard error */
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fd != socket)
			close(fd);
#endif
	if (lower_limits(err) < 0) {
		seccomp_release(filter);
		return -1;
	}
	if (result == 0)
		result = seccomp_load(filter);
	seccomp_release(filter);
	errno = -result;
	return result == 0 ? 0 : err_sys(err, "cannot load a seccomp filter");
}
