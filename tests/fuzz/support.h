/* What the fuzz targets share. */
#ifndef TESTS_FUZZ_SUPPORT_H
#define TESTS_FUZZ_SUPPORT_H

#include <stdlib.h>
#include <string.h>

#include "base/error.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition) ((condition) ? (void)0 : report_broken(__FILE__, __LINE__, #condition))
_Noreturn void report_broken(const char *file, int line, const char *condition);

/* The path of a file in memory that holds the input until the next call. */
const char *file_holding(const uint8_t *data, size_t size);

/* A message says something, and cannot steer a terminal. */
void check_message(const char *message);

/* Whether the call succeeded. If not, it must have said why. */
bool succeeded(cp_status status, const cp_error *error);

#endif
