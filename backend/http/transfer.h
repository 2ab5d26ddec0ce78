/* One request as a libcurl easy handle, and the response that it gathers. For http.c alone. */
#pragma once

#include "backend/base/job.h"
#include "backend/http/http.h"
#include "backend/http/unix_socket.h"

struct http_transfer {
	struct http_request *request; /* NULL if it was cancelled while `parsing` */
	CURL *easy;
	X509_STORE *roots; /* that it may yet connect with */
	struct curl_slist *headers, *connect_to;
	struct http_address address;
	struct http_response response;
	msec_t started_at, heard_at;
	bool running; /* it is in the multi handle */
	bool resend_refused;
	struct unix_socket unix_socket;
	bool parsing; /* `job` has the response */
	struct job job;
	char curl_error[CURL_ERROR_SIZE];
	struct err err; /* the response's error */
};

struct http_transfer *http_transfer_new(struct http_request *request);
/* Makes the easy handle. On failure the reason is in `err`. */
int http_transfer_prepare(struct http_transfer *transfer, const struct http_tls *tls,
			  const struct http_pems *pems);
/* Completes the response from libcurl's result. */
void http_transfer_conclude(struct http_transfer *transfer, CURLcode result);
void http_transfer_free(struct http_transfer *transfer);
