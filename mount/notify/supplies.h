#pragma once

#include "mount/notify/spec_files.h"

#define supplies_open spec_files_open
#define supplies_read spec_files_read
