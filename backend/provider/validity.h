/* The end that a credential states, in seconds since 1970, or 0. Nothing is verified. Pure. */
#pragma once

#include <stdint.h>

/* "2026-01-02T03:04:05.678Z", or with an offset. */
int64_t validity_of_rfc3339(const char *text);
/* A line as in a -cert.pub file. */
int64_t validity_of_ssh_certificate(const char *text);
/* The first certificate's end, or a revocation list's next update. PEM, or DER in base64. */
int64_t validity_of_x509(const char *text);
int64_t validity_of_jwt(const char *text);
