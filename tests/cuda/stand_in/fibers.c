/* A fiber starts through setcontext. After that, the compiler's own jumps switch it without a system call. */
#include "fibers.h"

#include <sys/mman.h>
#include <ucontext.h>

#include "sanitizer.h"
#include "stand_in.h"

/* The stagger keeps the tops of the stacks out of each other's cache sets. */
enum { STACK_BYTES = 256 << 10, GUARD_BYTES = 64 << 10, STAGGER_BYTES = 576, STAGGERS = 64 };

static fiber *previous;

fiber *new_fiber(void (*entry)(void))
{
    static size_t count;
    char *mapping = mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (mapping == MAP_FAILED || mprotect(mapping, GUARD_BYTES, PROT_NONE))
        die("cannot map a stack");
    size_t size = STACK_BYTES - (1 + count++ % STAGGERS) * STAGGER_BYTES;
    fiber *created = (fiber *)(mapping + GUARD_BYTES + size);
    *created = (fiber){.stack = mapping + GUARD_BYTES, .stack_size = size, .entry = entry};
    return created;
}

static void arrive(void *fake_stack)
{
    if (asan_enter_fiber)
        asan_enter_fiber(fake_stack, &previous->stack, &previous->stack_size);
}

static void (*starting_entry)(void);

static void start(void)
{
    arrive(NULL);
    starting_entry();
}

/* The jump may not be in the function that set its target. */
__attribute__((noinline)) static void jump(fiber *to)
{
    static ucontext_t context;
    if (!to->entry)
        __builtin_longjmp(to->registers, 1);
    starting_entry = to->entry;
    to->entry = NULL;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = (void *)to->stack, .ss_size = to->stack_size};
    makecontext(&context, start, 0);
    setcontext(&context);
}

void switch_fiber(fiber *from, fiber *to)
{
    void *fake_stack = NULL;
    previous = from;
    if (asan_leave_fiber)
        asan_leave_fiber(&fake_stack, to->stack, to->stack_size);
    if (!__builtin_setjmp(from->registers))
        jump(to);
    arrive(fake_stack);
}
