/* Env files, by Nomad's rules and one more: parsing never changes a secret silently. */
#pragma once

#include "fs/template/run.h"

/* Turns the output's text into its variables, or fails the run. */
void env_file_parse(struct run *run);
