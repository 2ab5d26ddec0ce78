/* Nomad and the container engines: each is asked for its settings, which must meet its needs. */
#include "mount/doctor/doctor.h"

#include "mount/doctor/program.h"

#include <libgen.h>
#include <string.h>
#include <unistd.h>

/* What a need is judged by. */
struct facts {
	const json_t *config; /* the daemon's */
	const char *text;     /* the engine's answer */
	const json_t *json;   /* the same, or NULL if it is not JSON */
};

struct need {
	bool (*applies)(const struct facts *facts); /* NULL for always */
	bool (*is_met)(const struct facts *facts);
	const char *met, *unmet, *remedy;
};

struct engine {
	const char *name;
	const char *program; /* without which the engine is not on this host */
	const char *const *question;
	const char *if_silent; /* the remedy */
	const struct need *needs;
	const char *file; /* if set: without this it has no settings, and fails to say so */
};

#define MEMBER(value, ...) member(value, (const char *[]){ __VA_ARGS__, NULL })

static const json_t *member(const json_t *value, const char *const *path)
{
	for (; *path; path++)
		value = json_object_get(value, *path);
	return value;
}

/* Nomad lists blocks with their labels as "Name". */
static const json_t *block_named(const json_t *list, const char *name)
{
	for (size_t i = 0; i < json_array_size(list); i++)
		if (streq(json_get_str(json_array_get(list, i), "Name"), name))
			return json_array_get(list, i);
	return NULL;
}

static bool nomad_is_client(const struct facts *facts)
{
	return json_is_true(MEMBER(facts->json, "config", "Client", "Enabled"));
}

static const json_t *nomad_volume(const struct facts *facts)
{
	return block_named(MEMBER(facts->json, "config", "Client", "HostVolumes"), "leasefs");
}

static bool nomad_has_volume(const struct facts *facts)
{
	const char *path = json_get_str(nomad_volume(facts), "Path");
	AUTO_FREE char *socket_path = xstrdup(json_get_str(facts->config, "sandbox_socket"));
	AUTO_FREE char *wanted = realpath(dirname(socket_path), NULL);
	AUTO_FREE char *found = path ? realpath(path, NULL) : NULL;

	return found && streq(found, wanted);
}

static bool nomad_volume_is_read_only(const struct facts *facts)
{
	return json_get_bool(nomad_volume(facts), "ReadOnly");
}

static bool nomad_may_use_docker(const struct facts *facts)
{
	return nomad_is_client(facts) && program_exists("dockerd");
}

static bool nomad_allows_runtime(const struct facts *facts)
{
	const json_t *plugin = block_named(MEMBER(facts->json, "config", "Plugins"), "docker");
	const json_t *allowed = MEMBER(plugin, "Config", "allow_runtimes");

	for (size_t i = 0; i < json_array_size(allowed); i++)
		if (streq(json_string_value(json_array_get(allowed, i)), "leasefs"))
			return true;
	return false;
}

static bool nomad_uses_vault(const struct facts *facts)
{
	const json_t *vault = block_named(MEMBER(facts->json, "config", "Vaults"), "default");

	return nomad_is_client(facts) && json_get_bool(vault, "Enabled");
}

static bool daemon_has_nomad(const struct facts *facts)
{
	return MEMBER(facts->config, "sources", "nomad");
}

static bool daemon_has_vault(const struct facts *facts)
{
	return MEMBER(facts->config, "sources", "vault");
}

static const struct need nomad_needs[] = {
	{ NULL, nomad_is_client, "the agent is a client", "the agent that answers is no client",
	  "if this host runs tasks, set NOMAD_ADDR to its own agent" },
	{ nomad_is_client, nomad_has_volume, "the host volume \"leasefs\" has the socket",
	  "no host volume \"leasefs\" has the socket, so exec and podman tasks are not placed here",
	  "run `leasefs-setup nomad`, and restart Nomad" },
	{ nomad_has_volume, nomad_volume_is_read_only, "it is read-only",
	  "it is writable, so one job could replace the notifier of all others",
	  "set read_only = true in the host_volume block, and restart Nomad" },
	{ nomad_may_use_docker, nomad_allows_runtime,
	  "docker tasks may use the runtime \"leasefs\"",
	  "the docker plugin's allow_runtimes lacks \"leasefs\"",
	  "run `leasefs-setup nomad`, and restart Nomad" },
	{ nomad_is_client, daemon_has_nomad, "the daemon has Nomad's address",
	  "the daemon has no nomad block, so tasks get no Variables and no labels",
	  "run `leasefs-setup nomad`, and reload leasefs" },
	{ nomad_uses_vault, daemon_has_vault, "the daemon has Vault's address",
	  "Nomad uses Vault, but the daemon has no address for it",
	  "add vault { address = \"…\" } to the daemon's configuration, and reload leasefs" },
	{ 0 },
};

#define DOCKER_IF_SILENT "start Docker, and run this as root"

/* Older clients succeed without a daemon. */
static bool docker_answers(const struct facts *facts)
{
	return !json_array_size(MEMBER(facts->json, "ServerErrors"));
}

static bool docker_has_runtime(const struct facts *facts)
{
	return program_exists(
		json_string_value(MEMBER(facts->json, "Runtimes", "leasefs", "path")));
}

static const struct need docker_needs[] = {
	{ NULL, docker_answers, "it answers", "cannot ask for its settings: it does not answer",
	  DOCKER_IF_SILENT },
	{ docker_answers, docker_has_runtime, "it has the runtime \"leasefs\"",
	  "it has no runtime \"leasefs\", or that runtime's program is missing",
	  "run `leasefs-setup docker`, and reload Docker" },
	{ 0 },
};

static bool podman_defaults_to_runtime(const struct facts *facts)
{
	return streq(json_string_value(MEMBER(facts->json, "host", "ociRuntime", "name")),
		     "leasefs");
}

/* Podman lists only the runtime in use, and refuses to use one that it does not know. */
static bool podman_has_runtime(const struct facts *facts)
{
	static const char *const trial[] = { "podman", "--runtime", "leasefs", "info", NULL };
	AUTO_BUF struct buf answer = { 0 };
	struct err err;

	return podman_defaults_to_runtime(facts) || program_ask(trial, &answer, &err) == 0;
}

static bool host_has_nomad(const struct facts *facts UNUSED)
{
	return program_exists("nomad");
}

static const struct need podman_needs[] = {
	{ NULL, podman_has_runtime, "it has the runtime \"leasefs\"",
	  "it has no runtime \"leasefs\", or that runtime's program is missing",
	  "run `leasefs-setup podman`" },
	{ host_has_nomad, podman_defaults_to_runtime, "that is its default, as Nomad's tasks need",
	  "its default runtime is not \"leasefs\", so Nomad's podman tasks get no secrets",
	  "run `leasefs-setup podman`" },
	{ 0 },
};

/* The answer is TOML as containerd writes it: a line for each key, in either kind of quotes. */
static bool containerd_has_handler(const struct facts *facts)
{
	static const char key[] = "BinaryName = ";
	const char *table = strstr(facts->text, ".runtimes.leasefs.options]");
	AUTO_FREE char *body = table ? xmemdup(table, strcspn(table, "[")) : NULL;
	char *value = body ? strstr(body, key) : NULL;

	return value && program_exists(strtok(value + strlen(key), "\"'"));
}

/* Docker's own packages turn off the plugin that has handlers, which only Kubernetes uses. */
static bool containerd_serves_pods(const struct facts *facts)
{
	const char *list = strstr(facts->text, "disabled_plugins = ");
	AUTO_FREE char *line = list ? xmemdup(list, strcspn(list, "\n")) : NULL;

	return !line || !(strstr(line, "cri\"") || strstr(line, "cri'"));
}

static const struct need containerd_needs[] = {
	{ containerd_serves_pods, containerd_has_handler,
	  "its settings have the handler \"leasefs\"",
	  "its settings have no handler \"leasefs\", or that handler's program is missing",
	  "if it runs Kubernetes's pods, run `leasefs-setup containerd`, and restart it" },
	{ 0 },
};

static const struct engine engines[] = {
	{ "Nomad", "nomad", (const char *const[]){ "nomad", "agent-info", "-json", NULL },
	  "start the agent; with ACLs, set NOMAD_TOKEN to a token that has agent:read", nomad_needs,
	  NULL },
	{ "Docker", "dockerd",
	  (const char *const[]){ "docker", "info", "--format", "{{json .}}", NULL },
	  DOCKER_IF_SILENT, docker_needs, NULL },
	{ "Podman", "podman", (const char *const[]){ "podman", "info", "--format", "json", NULL },
	  "mend what `podman info` complains of", podman_needs, NULL },
	{ "containerd", "containerd", (const char *const[]){ "containerd", "config", "dump", NULL },
	  "mend what `containerd config dump` complains of", containerd_needs,
	  "/etc/containerd/config.toml" },
};

static void check_need(struct report *report, const char *engine, const struct need *need,
		       const struct facts *facts)
{
	if (need->applies && !need->applies(facts))
		return;
	if (need->is_met(facts)) {
		report_finding(report, SEVERITY_OK, "%s: %s", engine, need->met);
		return;
	}
	report_finding(report, SEVERITY_WARNING, "%s: %s", engine, need->unmet);
	report_remedy(report, "%s", need->remedy);
}

static void check_engine(struct doctor *doctor, const struct engine *engine)
{
	AUTO_BUF struct buf answer = { 0 };
	AUTO_JSON json_t *json = NULL;
	bool has_settings = !engine->file || access(engine->file, F_OK) == 0;
	struct err err;

	if (has_settings && program_ask(engine->question, &answer, &err) < 0) {
		report_finding(&doctor->report, SEVERITY_WARNING,
			       "%s: cannot ask for its settings: %s", engine->name, err.text);
		report_remedy(&doctor->report, "%s", engine->if_silent);
		return;
	}
	json = json_parse(buf_str(&answer), answer.len, &err);
	for (const struct need *need = engine->needs; need->is_met; need++)
		check_need(&doctor->report, engine->name, need,
			   &(struct facts){ doctor->config, buf_str(&answer), json });
}

/* Unless the user has chosen an agent, Nomad's command reaches the daemon's, as the daemon does. */
static void export_nomad_server(const json_t *config)
{
	static const struct {
		const char *key, *variable;
	} settings[] = {
		{ "ca_cert", "NOMAD_CACERT" },
		{ "ca_path", "NOMAD_CAPATH" },
		{ "client_cert", "NOMAD_CLIENT_CERT" },
		{ "client_key", "NOMAD_CLIENT_KEY" },
		{ "tls_server_name", "NOMAD_TLS_SERVER_NAME" },
	};
	const json_t *server = MEMBER(config, "sources", "nomad", "server");
	const char *address = json_string_value(json_array_get(MEMBER(server, "addresses"), 0));
	const char *chosen = getenv("NOMAD_ADDR");

	if (!address || (chosen && *chosen))
		return;
	setenv("NOMAD_ADDR", address, true);
	for (size_t i = 0; i < ARRAY_LEN(settings); i++) {
		const char *value = json_get_str(server, settings[i].key);

		if (value)
			setenv(settings[i].variable, value, false);
	}
}

void doctor_check_engines(struct doctor *doctor)
{
	export_nomad_server(doctor->config);
	for (size_t i = 0; i < ARRAY_LEN(engines); i++)
		if (program_exists(engines[i].program))
			check_engine(doctor, &engines[i]);
}
