/*
 * Env files, by Nomad's rules and two more: parsing never changes a secret silently, and a name
 * that the author did not write steers no program.
 */
#pragma once

#include "fs/template/run.h"

/* Turns the output's text into its variables, or fails the run. */
void env_file_parse(struct run *run);

/* `variable` is NAME=value. `looks_expanded`: it has a $ or ` that a shell would act on. */
typedef void env_file_found(void *context, const char *variable, bool looks_expanded);

/*
 * Reads a .env file that a person wrote. The lines are the same, but a name may have a "-", and a
 * value is quoted whole or not at all, and may then span lines. `*line` is where the variable or
 * the error starts. An error quotes nothing.
 */
int env_file_read_dotenv(const struct buf *text, env_file_found *found, void *context, size_t *line,
			 struct err *err);
