/* What the tools measure and show of their own process: cp_seconds, cp_peak_resident_bytes and
 * cp_format_size. */
#ifndef TOOLS_RESOURCES_H
#define TOOLS_RESOURCES_H

#include "base/cpu.h"
#include "base/memory.h"

#endif
