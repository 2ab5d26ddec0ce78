/* Renders templates against secrets given as JSON, for unit tests and fuzz targets. */
#pragma once

#include "fs/template/template.h"

struct rig {
	/*
	 * JSON in which ' stands for ". Its keys are queries, such as "vault read kv/a" or
	 * `vault write p {"k":"v"}`; its values are replies, or null for missing. Others are
	 * unknown.
	 */
	const char *secrets;
	json_t *field; /* if set, `secret "f"` has it as .Data.pw */
	struct template_options options;
	bool lax; /* error_on_missing_key = false */
	msec_t time_limit_ms;
	bool withdrawn; /* each reply is a last value */
	atomic_bool cancelled;

	/* Of the last rendering. One that does not parse has failed. */
	enum template_result result;
	struct template_output output;
	struct err err;
	struct buf asked; /* the queries, each followed by ; */
};

#define AUTO_RIG CLEANUP(rig_free)
/* 2031-03-04T05:06:07.089Z, a Tuesday. */
#define RIG_WALL_MS 1930367167089

enum template_result rig_render_bytes(struct rig *rig, const char *text, size_t len);
enum template_result rig_render(struct rig *rig, const char *text);
void rig_free(struct rig *rig);
