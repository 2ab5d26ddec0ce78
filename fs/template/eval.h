/*
 * Runs a tree: eval.c its statements, eval_pipeline.c its expressions. What depends on an unknown
 * value is passed over, so that the run finds every secret that is certain to be needed, and no
 * other.
 */
#pragma once

#include "fs/template/run.h"

/* Appends to the run's output. */
void eval_template(struct run *run, const struct definition *definition, struct value dot);
/* Also sets the pipeline's variables. */
struct value eval_pipeline(struct run *run, const struct ast *pipeline, const struct value *dot);

/*
 * For `first` and their later siblings, which may or may not run: makes unknown all that they could
 * change. Returns whether they could break or continue a loop around them.
 */
bool eval_pass_over(struct run *run, const struct ast *first);
/* One level deeper, false past the limit. Either way the caller decrements `depth`. */
bool eval_descend(struct run *run);
