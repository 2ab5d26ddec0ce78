/* What `leasefs doctor` prints: findings under headings, each trouble with its remedy. */
#pragma once

#include "backend/base/mem.h"

#include <stdio.h>

enum severity { SEVERITY_OK, SEVERITY_WARNING, SEVERITY_PROBLEM, SEVERITIES };

struct report {
	FILE *out;
	bool colour;
	unsigned counts[SEVERITIES];
};

void report_heading(struct report *report, const char *format, ...) PRINTF(2, 3);
void report_finding(struct report *report, enum severity severity, const char *format, ...)
	PRINTF(3, 4);
/* For the finding before it. */
void report_remedy(struct report *report, const char *format, ...) PRINTF(2, 3);
void report_summary(struct report *report);
