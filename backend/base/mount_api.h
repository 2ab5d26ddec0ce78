/* The mount calls of Linux 5.2 and 5.12, which glibc has only since 2.36. */
#pragma once

#include <sys/mount.h>

/* Second: an older <sys/mount.h> does not compile after it. */
#include <linux/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#define fsconfig(...) ((int)syscall(SYS_fsconfig, __VA_ARGS__))
#define fsmount(...) ((int)syscall(SYS_fsmount, __VA_ARGS__))
#define fsopen(...) ((int)syscall(SYS_fsopen, __VA_ARGS__))
#define mount_setattr(...) ((int)syscall(SYS_mount_setattr, __VA_ARGS__))
#define move_mount(...) ((int)syscall(SYS_move_mount, __VA_ARGS__))
#define open_tree(...) ((int)syscall(SYS_open_tree, __VA_ARGS__))

/* In <linux/magic.h> only since 5.17. */
#ifndef FUSE_SUPER_MAGIC
#define FUSE_SUPER_MAGIC 0x65735546
#endif
