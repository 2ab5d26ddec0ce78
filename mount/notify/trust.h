/* A task's directory names programs to run and files to write, so it must not be a stranger's. */
#pragma once

#include "backend/base/err.h"

/* `control` is a task's .leasefs. A refusal has code EPERM. */
int trust_directory(int control, struct err *err);
