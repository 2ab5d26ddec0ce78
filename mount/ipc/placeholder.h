/*
 * The whole content of a file that only holds the place of a block's own: START, the block's name,
 * END. Jobs that were injected by earlier releases carry it, so it can never change.
 */
#pragma once

#define PLACEHOLDER_START "leasefs: this is only a placeholder for "
#define PLACEHOLDER_END                                                                            \
	".\nInside its task, leasefs covers it with the real file. If the task itself reads "      \
	"this,\n"                                                                                  \
	"it was started without leasefs-runtime, which under Podman must be the host's default.\n" \
	"Run `leasefs doctor` on the host.\n"
#define PLACEHOLDER_FORMAT PLACEHOLDER_START "%s" PLACEHOLDER_END
