/* One line per message on standard error. Never pass a value or a token. Any thread. */
#pragma once

#include "backend/base/mem.h"

enum log_level { LOG_LEVEL_ERROR, LOG_LEVEL_WARN, LOG_LEVEL_INFO, LOG_LEVEL_DEBUG };
enum log_format { LOG_FORMAT_TEXT, LOG_FORMAT_JSON };

/* The defaults are "leasefs", info and text. */
void log_set_program(const char *name);
void log_configure(enum log_level level, enum log_format format);
/* From the next log_configure(), text starts with the time, unless the journal adds its own. */
void log_want_time(void);

enum log_pace {
	LOG_WAITS,   /* the default, for a command whose messages are its result */
	LOG_IN_STEP, /* while standard error has room, a line is out when the call returns */
	LOG_AHEAD,   /* that holds only for errors, so that not even a slow disk is waited for */
};

/*
 * Ends the waiting, for this process and its forks. Lines that find no room are kept, and past a
 * limit counted; exit() gives them a second. Call it before there is another thread.
 */
void log_set_pace(enum log_pace pace);
/* Hands finished lines to `sink` instead of writing them; NULL goes back to standard error. */
void log_set_sink(void (*sink)(const char *line, size_t len));

/* Control characters are escaped, so a name from outside cannot forge a line. Keeps errno. */
void log_at(enum log_level level, const char *format, ...) PRINTF(2, 3);

/* Flushes standard output. If any of it was lost, logs that and returns false. */
bool log_output_was_written(void);

#define log_error(...) log_at(LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_warn(...) log_at(LOG_LEVEL_WARN, __VA_ARGS__)
#define log_info(...) log_at(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_debug(...) log_at(LOG_LEVEL_DEBUG, __VA_ARGS__)
