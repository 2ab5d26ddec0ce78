/* The product's limits. Past one, the answer is a quick refusal that names it. */
#pragma once

#define MIB (1024UL * 1024UL)

#define LIMIT_CONFIG_BYTES (16 * MIB)
#define LIMIT_SANDBOX_CONFIG_BYTES (1 * MIB)
#define LIMIT_REPLY_BYTES (8 * MIB)
#define LIMIT_FILE_BYTES (8 * MIB)
/* All the files and variables of one sandboxed task. */
#define LIMIT_SANDBOX_OUTPUT_BYTES (16 * MIB)
/* All that one sandbox makes the daemon hold. */
#define LIMIT_SANDBOX_HELD_BYTES (64 * MIB)
/* Of that, its parsed templates together. */
#define LIMIT_SANDBOX_TREE_BYTES (32 * MIB)
/* The values that one of its renderings makes, beyond the secrets that it reads. */
#define LIMIT_SANDBOX_RENDERING_BYTES (16 * MIB)
#define LIMIT_NESTING 64
#define LIMIT_TEMPLATE_STEPS 1000000
#define LIMIT_SECRETS_PER_TASK 4096
#define LIMIT_SECRET_PATH_BYTES 4096
/* Leaves room under PATH_MAX for the mount, the task, a generation and a field. */
#define LIMIT_BLOCK_NAME_BYTES 1024
#define LIMIT_CREDENTIAL_BYTES (64 * 1024UL)
#define LIMIT_TASKS 20000
#define LIMIT_LINGER_HOURS 24
/* A shutdown_delay, or the timeout of ready or validate. */
#define LIMIT_DELAY_HOURS LIMIT_LINGER_HOURS
#define LIMIT_LISTENERS 64
#define LIMIT_GROUP_NAME_BYTES 255
#define LIMIT_GROUP_SIZE 100000
#define LIMIT_PINNED_GENERATIONS 64
#define LIMIT_NOTIFIERS 32
/* The kernel's MAX_ARG_STRLEN: one NAME=value with its NUL. */
#define LIMIT_VARIABLE_BYTES (128 * 1024UL)
/* What execve() takes with the usual 8 MiB stack, less room for arguments and other variables. */
#define LIMIT_ENVIRONMENT_BYTES (1920 * 1024UL)
