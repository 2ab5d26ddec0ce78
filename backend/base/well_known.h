/* Names and numbers on which the keeper and the rest must agree. */
#pragma once

/* The ids of `nobody`, which a user namespace also shows for one that it does not map. */
#define NOBODY 65534

/* The directory of the mount that has the sandboxes' tasks. */
#define SANDBOXES ".sandboxes"
