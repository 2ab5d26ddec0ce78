/* The document of `status --json`, as text for people. Names and errors in it stay text. */
#pragma once

#include "backend/base/clock.h"
#include "backend/base/json.h"

struct status_view {
	msec_t wall, now; /* clock_wall() and clock_now() */
	bool colour;
	bool detailed; /* list every file and lease id, not only what is in trouble */
};

/* Whether a rejected change or a failed action stands, in one of the "tasks". */
bool status_change_failed(const json_t *task);

void status_view_render(const struct status_view *view, const json_t *status, struct buf *out);

/* Appends as many whole lines of a rendering as fit a terminal, each clearing what was there. */
void status_view_fit(const char *text, size_t rows, size_t columns, struct buf *out);
