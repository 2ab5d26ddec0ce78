#include "backend/http/transfer.h"

#include "backend/base/limits.h"

#include <openssl/x509_vfy.h>
#include <string.h>
#include <sys/socket.h>

#define CONNECT_TIMEOUT (8 * SECOND)
#define HEADER_LIMIT (64 * 1024UL)

static size_t on_body(char *data, size_t size UNUSED, size_t len, void *context)
{
	struct http_transfer *transfer = context;

	if (len > LIMIT_REPLY_BYTES - transfer->response.body.len) {
		transfer->response.failure = HTTP_TOO_LARGE;
		return 0;
	}
	buf_add(&transfer->response.body, data, len);
	transfer->heard_at = timer_now();
	return len;
}

static size_t on_header(char *line, size_t size UNUSED, size_t len, void *context)
{
	struct buf *headers = &((struct http_transfer *)context)->response.headers;
	size_t kept = strnlen(line, len);

	if (headers->len + len > HEADER_LIMIT)
		return 0;
	/* What came before a status line was an interim response, or a proxy's. */
	if (len > 5 && memcmp(line, "HTTP/", 5) == 0)
		buf_truncate(headers, 0);
	while (kept && strchr("\r\n \t", line[kept - 1]))
		kept--;
	buf_add(headers, line, kept);
	buf_add_char(headers, '\0');
	return len;
}

/* libcurl calls this on a ready connection, each time it is about to send the request. */
static int on_connected(void *context, char *peer UNUSED, char *local UNUSED, int peer_port UNUSED,
			int local_port UNUSED)
{
	struct http_transfer *transfer = context;

	if (unix_socket_ready(&transfer->unix_socket) < 0)
		return CURL_PREREQFUNC_ABORT;
	transfer->resend_refused = transfer->response.sent && transfer->request->once;
	transfer->response.sent = true;
	return transfer->resend_refused ? CURL_PREREQFUNC_ABORT : CURL_PREREQFUNC_OK;
}

static curl_socket_t open_socket(void *context UNUSED, curlsocktype purpose UNUSED,
				 struct curl_sockaddr *address)
{
	return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
}

static void append(struct curl_slist **list, const char *line)
{
	*list = curl.slist_append(*list, line);
	if (!*list)
		abort();
}

static int set_headers(struct http_transfer *transfer)
{
	const struct http_request *request = transfer->request;
	AUTO_FREE char *type =
		xasprintf("Content-Type: %s",
			  request->content_type ? request->content_type : "application/json");

	for (size_t i = 0; i < HTTP_MAX_HEADERS; i++) {
		for (const char *at = request->headers[i]; at && *at; at++)
			if ((unsigned char)*at < ' ' || *at == 0x7f)
				return err_set(&transfer->err, "a control character in %.*s",
					       (int)strcspn(request->headers[i], ":"),
					       request->headers[i]);
		if (request->headers[i])
			append(&transfer->headers, request->headers[i]);
	}
	append(&transfer->headers, "Expect:");
	if (request->body)
		append(&transfer->headers, type);
	curl.easy_setopt(transfer->easy, CURLOPT_HTTPHEADER, transfer->headers);
	return 0;
}

/* libcurl verifies the URL's host, so `server_name` goes there and the real host beside it. */
static void set_destination(struct http_transfer *transfer, const char *server_name)
{
	const struct http_address *to = &transfer->address;
	bool renamed = to->tls && server_name;
	AUTO_FREE char *url = xasprintf("%s://%s:%s%s%s", to->tls ? "https" : "http",
					renamed ? server_name : to->host, to->port, to->path,
					transfer->request->target);

	curl.easy_setopt(transfer->easy, CURLOPT_URL, url);
	if (to->socket)
		unix_socket_use(&transfer->unix_socket, to->socket, transfer->easy);
	/* A proxy from the environment may carry a TLS tunnel, but never sees a token. */
	if (!to->tls || transfer->request->direct || http_address_is_local(to) ||
	    http_address_is_listed(to, getenv("NO_PROXY")) ||
	    http_address_is_listed(to, getenv("no_proxy")))
		curl.easy_setopt(transfer->easy, CURLOPT_PROXY, "");
	if (renamed) {
		AUTO_FREE char *route = xasprintf("::%s:%s", to->host, to->port);
		AUTO_FREE char *host = xasprintf("Host: %s:%s", to->host, to->port);

		append(&transfer->connect_to, route);
		append(&transfer->headers, host);
		curl.easy_setopt(transfer->easy, CURLOPT_CONNECT_TO, transfer->connect_to);
	}
}

static void set_behaviour(struct http_transfer *transfer)
{
	CURL *easy = transfer->easy;

	curl.easy_setopt(easy, CURLOPT_PRIVATE, transfer);
	curl.easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->curl_error);
	curl.easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
	curl.easy_setopt(easy, CURLOPT_USERAGENT, "leasefs/" LEASEFS_VERSION);
	curl.easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
	curl.easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
	curl.easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
	curl.easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT);
#if LIBCURL_VERSION_NUM >= 0x075700
	/* Otherwise giving up on a name would wait for the resolver's thread. */
	curl.easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
#endif
	curl.easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, open_socket);
	curl.easy_setopt(easy, CURLOPT_PREREQFUNCTION, on_connected);
	curl.easy_setopt(easy, CURLOPT_PREREQDATA, transfer);
	curl.easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
	curl.easy_setopt(easy, CURLOPT_HEADERDATA, transfer);
	curl.easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
	curl.easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
}

struct http_transfer *http_transfer_new(struct http_request *request)
{
	struct http_transfer *transfer = NEW(struct http_transfer);

	transfer->request = request;
	transfer->started_at = transfer->heard_at = timer_now();
	transfer->response.error = transfer->err.text;
	return transfer;
}

int http_transfer_prepare(struct http_transfer *transfer, const struct http_tls *tls,
			  const struct http_pems *pems)
{
	const struct http_request *request = transfer->request;

	if (http_address_parse(&transfer->address, request->address, &transfer->err) < 0)
		return -1;
	transfer->easy = curl.easy_init();
	if (!transfer->easy)
		return err_set(&transfer->err, "cannot start libcurl");
	set_behaviour(transfer);
	set_destination(transfer, tls->tls_server_name);
	if (!streq(request->method, "GET")) {
		curl.easy_setopt(transfer->easy, CURLOPT_POSTFIELDS,
				 request->body ? request->body : "");
		curl.easy_setopt(transfer->easy, CURLOPT_CUSTOMREQUEST, request->method);
	}
	if (pems->roots && X509_STORE_up_ref(pems->roots))
		transfer->roots = pems->roots;
	if (transfer->address.tls && http_tls_apply(transfer->easy, tls, pems, &transfer->err) < 0)
		return -1;
	return set_headers(transfer);
}

/* libcurl has one code for several faults of TLS, and tells them apart only in its words. */
static enum http_failure failure_of(CURLcode result, const char *detail)
{
	if (result == CURLE_OPERATION_TIMEDOUT)
		return HTTP_TIMED_OUT;
	if (result == CURLE_COULDNT_CONNECT)
		return HTTP_NO_CONNECTION;
	if (result == CURLE_COULDNT_RESOLVE_HOST || result == CURLE_COULDNT_RESOLVE_PROXY)
		return HTTP_NO_SUCH_HOST;
	if (result == CURLE_PEER_FAILED_VERIFICATION)
		return strstr(detail, "subject name") ? HTTP_WRONG_NAME : HTTP_UNTRUSTED;
	if (strstr(detail, "certificate required"))
		return HTTP_CERT_NEEDED;
	if (strstr(detail, "wrong version number"))
		return HTTP_NOT_TLS;
	if (result == CURLE_SSL_CONNECT_ERROR || result == CURLE_SSL_CERTPROBLEM ||
	    result == CURLE_SSL_CACERT_BADFILE || strstr(detail, " alert "))
		return HTTP_TLS;
	return HTTP_BROKEN;
}

static void explain(struct http_transfer *transfer, CURLcode result)
{
	const char *detail =
		*transfer->curl_error ? transfer->curl_error : curl.easy_strerror(result);
	enum http_failure failure = transfer->response.failure = failure_of(result, detail);
	long code = transfer->unix_socket.error;

	if (!code)
		curl.easy_getinfo(transfer->easy, CURLINFO_OS_ERRNO, &code);
	if (transfer->resend_refused || result == CURLE_GOT_NOTHING)
		err_set(&transfer->err, "the connection was closed without an answer");
	else if (failure == HTTP_NO_CONNECTION && code)
		err_set(&transfer->err, "cannot connect: %s", strerror((int)code));
	else if (failure == HTTP_UNTRUSTED || failure == HTTP_WRONG_NAME)
		err_set(&transfer->err, "TLS: the server's certificate is not trusted: %s", detail);
	else if (failure == HTTP_TLS || failure == HTTP_CERT_NEEDED || failure == HTTP_NOT_TLS)
		err_set(&transfer->err, "TLS: %s", detail);
	else
		err_set(&transfer->err, "%s", detail);
}

/* A connection to one of the host's own addresses also comes from that address. */
static bool is_from_this_host(const struct http_transfer *transfer)
{
	char *ours = NULL, *theirs = NULL;
	long tunnel = 0;

	curl.easy_getinfo(transfer->easy, CURLINFO_HTTP_CONNECTCODE, &tunnel);
	curl.easy_getinfo(transfer->easy, CURLINFO_LOCAL_IP, &ours);
	curl.easy_getinfo(transfer->easy, CURLINFO_PRIMARY_IP, &theirs);
	return http_address_is_local(&transfer->address) ||
	       (!tunnel && ours && *ours && streq(ours, theirs));
}

void http_transfer_conclude(struct http_transfer *transfer, CURLcode result)
{
	struct http_response *response = &transfer->response;
	long status = 0;

	if (result == CURLE_OK) {
		curl.easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status);
		response->status = (int)status;
		response->from_this_host = is_from_this_host(transfer);
	} else if (response->failure == HTTP_TOO_LARGE) {
		err_set(&transfer->err, "the reply is larger than the limit of %lu MiB",
			LIMIT_REPLY_BYTES / MIB);
	} else {
		explain(transfer, result);
	}
}

void http_transfer_free(struct http_transfer *transfer)
{
	if (!transfer)
		return;
	if (transfer->easy) {
		curl.easy_cleanup(transfer->easy);
		curl.slist_free_all(transfer->headers);
		curl.slist_free_all(transfer->connect_to);
	}
	unix_socket_free(&transfer->unix_socket);
	X509_STORE_free(transfer->roots);
	http_address_free(&transfer->address);
	buf_free(&transfer->response.headers);
	buf_free(&transfer->response.body);
	json_decref(transfer->response.parsed);
	free(transfer);
}
