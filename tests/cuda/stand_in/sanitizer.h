/* AddressSanitizer's interface. Each function is null in a process without it. */
#ifndef STAND_IN_SANITIZER_H
#define STAND_IN_SANITIZER_H

#include <stddef.h>

#define FROM_SANITIZER(symbol) __asm__(#symbol) __attribute__((weak, visibility("default")))

void asan_poison(const void *start, size_t size) FROM_SANITIZER(__asan_poison_memory_region);
void asan_unpoison(const void *start, size_t size) FROM_SANITIZER(__asan_unpoison_memory_region);
void *asan_first_poisoned(const void *start, size_t size) FROM_SANITIZER(__asan_region_is_poisoned);
const char *asan_locate(const void *address, char *name, size_t name_size, void **region, size_t *region_size)
    FROM_SANITIZER(__asan_locate_address);
void asan_leave_fiber(void **fake_stack, const void *next_bottom, size_t next_size)
    FROM_SANITIZER(__sanitizer_start_switch_fiber);
void asan_enter_fiber(void *fake_stack, const void **previous_bottom, size_t *previous_size)
    FROM_SANITIZER(__sanitizer_finish_switch_fiber);

#endif
