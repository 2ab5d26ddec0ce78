/* How much a fault in the worker could reach. */
#pragma once

#include "mount/doctor/doctor.h"

void doctor_check_confinement(struct doctor *doctor);
