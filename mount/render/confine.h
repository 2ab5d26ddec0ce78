/* What a renderer gives up before it reads anything of a sandbox's. */
#pragma once

#include "backend/base/err.h"
#include "backend/base/limits.h"

/* Far above what the limits on specs and templates permit, so these stop only a faulty renderer. */
#define RENDER_MEMORY_BYTES (512 * MIB)
#define RENDER_CPU_SECONDS 30

/*
 * Closes every descriptor but `socket`. From then on the process can read and write that, manage
 * its memory, read clocks and end. Any other system call fails with EPERM. The sanitized
 * build may also write its reports.
 */
int render_confine(int socket, struct err *err);
