/* AWS's Signature Version 4, for a POST to "/" without a query. Pure. */
#pragma once

#include "backend/base/buf.h"

struct aws_keys {
	char *id, *secret;
	char *session; /* or NULL */
};

struct sigv4_header {
	const char *name, *value; /* the name in lower case; without a value it is left out */
};

struct sigv4_request {
	const char *region, *service;
	const char *time;                   /* as in x-amz-date: 20150830T123600Z */
	const struct sigv4_header *headers; /* sorted by name, and ended by one without */
	const char *body;
};

/* The value of the Authorization header. The caller frees it. */
char *sigv4_authorization(const struct sigv4_request *request, const struct aws_keys *keys);
