/*
 * Env files, by Nomad's rules and two more: parsing never changes a secret silently, and a name
 * that the author did not write steers no program.
 */
#pragma once

#include "fs/template/run.h"

/* Turns the output's text into its variables, or fails the run. */
void env_file_parse(struct run *run);
