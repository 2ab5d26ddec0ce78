/*
 * A renderer: the only code in the daemon that reads a sandbox's spec or templates. Each process
 * does one job for one task.
 */
#pragma once

#include "mount/render/channel.h"

/* Loads what libraries would read from the disk on first use, which a renderer cannot. */
void renderer_preload(void);
/* Answers the worker until the channel fails. */
void renderer_serve(struct channel *channel);
