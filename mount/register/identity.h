/* Who a sandbox is, by the credentials in its spec. Loop thread. */
#pragma once

#include "fs/task/spec.h"

/*
 * Records in `spec` which of its credentials are proven workload identities, and its labels. False
 * if one might be, under a key that the daemon does not have.
 */
bool sandbox_identity_prove(struct task_spec *spec);

/*
 * Whether `next` is `last` started again: it has its name and its user, and each of its credentials
 * is either the very same or proves the same task of the same allocation.
 */
bool sandbox_identity_same(const struct task_spec *last, const struct task_spec *next);
