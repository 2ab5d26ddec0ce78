/* Which templates may fetch the same lease. */
#include "backend/provider/query.h"
#include "mount/inject/task.h"

#include <string.h>

/* Reading KV version 2 mints nothing. Of any other path that cannot be known without Vault. */
static bool may_mint(const struct survey_call *call)
{
	const char *path = call->string ? call->string + (*call->string == '/') : "";

	return streq(call->function, "pkiCert") ||
	       (text_has_word(" secret secretOrNil ", call->function) &&
		((call->is_literal && call->has_more) ||
		 !str_after(path + strcspn(path, "/%"), "/data/")));
}

static bool same_path(const struct survey_call *a, const struct survey_call *b)
{
	AUTO_QUERY struct query one = { 0 }, other = { 0 };

	query_init(&one, PROVIDER_VAULT, QUERY_READ, a->string, NULL);
	query_init(&other, PROVIDER_VAULT, QUERY_READ, b->string, NULL);
	return streq(one.key, other.key);
}

static bool may_fetch(const struct job_template *template, const struct survey_call *wanted)
{
	for (size_t i = 0; i < template->survey.call_count; i++) {
		const struct survey_call *call = &template->survey.calls[i];

		if (may_mint(call) &&
		    (!call->is_literal || !wanted->is_literal || same_path(call, wanted)))
			return true;
	}
	return template->is_unseen && (template->uses & USES_VAULT);
}

bool leases_may_share(const struct job_template *other, const struct job_template *template)
{
	for (size_t i = 0; i < template->survey.call_count; i++)
		if (may_mint(&template->survey.calls[i]) &&
		    may_fetch(other, &template->survey.calls[i]))
			return true;
	return false;
}
