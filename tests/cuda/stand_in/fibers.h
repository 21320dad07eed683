/* Stacks that take turns on one thread. */
#ifndef STAND_IN_FIBERS_H
#define STAND_IN_FIBERS_H

#include <stddef.h>

typedef struct fiber {
    void *registers[5];
    const void *stack;
    size_t stack_size;
    void (*entry)(void); /* until the fiber first runs */
    struct fiber *next_idle;
} fiber;

/* Fibers last as long as the process, so `entry` never returns. */
fiber *new_fiber(void (*entry)(void));
/* `from` is the running fiber, or a zeroed one that stands for the thread's own stack. */
void switch_fiber(fiber *from, fiber *to);

#endif
