/* Finds kernel names and __shared__ variables in the symbol table of the file that holds the kernel. */
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sanitizer.h"
#include "stand_in.h"

char *demangle(const char *name, char *buffer, size_t *size, int *status) __asm__("__cxa_demangle")
    __attribute__((weak, visibility("default")));

typedef struct {
    unsigned char *start;
    size_t size;
    bool in_use;
} shared_variable;

static struct {
    char *base, *file;
    size_t file_size;
    const ElfW(Sym) * symbols;
    size_t symbol_count;
    const char *names;
    shared_variable *shared;
    size_t shared_count;
} module;

static const char *readable(const char *name)
{
    static char text[512];
    char *demangled = demangle ? demangle(name, NULL, NULL, NULL) : NULL;
    snprintf(text, sizeof text, "%s", demangled ? demangled : name);
    free(demangled);
    return text;
}

static void map_symbol_table(const char *path)
{
    struct stat status;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0 || fstat(descriptor, &status))
        die("cannot open %s", path);
    module.file_size = (size_t)status.st_size;
    module.file = mmap(NULL, module.file_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    close(descriptor);
    if (module.file == MAP_FAILED)
        die("cannot map %s", path);
    const ElfW(Ehdr) *header = (const void *)module.file;
    const ElfW(Shdr) *sections = (const void *)(module.file + header->e_shoff);
    for (const ElfW(Shdr) *section = sections; section < sections + header->e_shnum; section++) {
        if (section->sh_type != SHT_SYMTAB)
            continue;
        module.symbols = (const void *)(module.file + section->sh_offset);
        module.symbol_count = section->sh_size / sizeof *module.symbols;
        module.names = module.file + sections[section->sh_link].sh_offset;
        return;
    }
    die("%s is stripped, so its shared memory cannot be found", path);
}

static void list_shared_variables(void)
{
    module.shared = allocate_zeroed(module.symbol_count * sizeof *module.shared);
    module.shared_count = 0;
    for (size_t i = 0; i < module.symbol_count; i++) {
        const ElfW(Sym) *symbol = &module.symbols[i];
        const char *name = module.names + symbol->st_name;
        if (strncmp(name, "_Z", 2) != 0 || !strstr(name, "B15stand_in_shared") ||
            ELF64_ST_TYPE(symbol->st_info) != STT_OBJECT)
            continue;
        unsigned char *start = (unsigned char *)module.base + symbol->st_value;
        size_t size = symbol->st_size;
        /* The symbol's size may include the red zone. */
        const unsigned char *red_zone = asan_first_poisoned ? asan_first_poisoned(start, size + 1) : NULL;
        if (red_zone)
            size = (size_t)(red_zone - start);
        else if (asan_first_poisoned)
            die("AddressSanitizer cannot guard %s: make its function static", readable(name));
        module.shared[module.shared_count++] = (shared_variable){start, size, false};
    }
}

static void load_module_of(const void *kernel)
{
    Dl_info info;
    struct link_map *map;
    if (!dladdr1(kernel, &info, (void **)&map, RTLD_DL_LINKMAP))
        die("%p is not a kernel", kernel);
    char *base = (char *)info.dli_fbase - ((uintptr_t)info.dli_fbase - map->l_addr);
    if (module.file && module.base == base)
        return;
    if (module.file)
        munmap(module.file, module.file_size);
    free(module.shared);
    module.base = base;
    map_symbol_table(*map->l_name ? map->l_name : "/proc/self/exe");
    list_shared_variables();
}

const char *kernel_name(const void *kernel)
{
    load_module_of(kernel);
    for (const ElfW(Sym) *symbol = module.symbols; symbol < module.symbols + module.symbol_count; symbol++)
        if (module.base + symbol->st_value == kernel && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC)
            return readable(module.names + symbol->st_name);
    return "a kernel";
}

void note_shared_memory_in_use(void)
{
    for (shared_variable *each = module.shared; each < module.shared + module.shared_count; each++)
        each->in_use |=
            each->start[0] != NAN_BYTE || memcmp(each->start, each->start + 1, each->size - 1) != 0;
}

void wipe_shared_memory(void)
{
    for (const shared_variable *each = module.shared; each < module.shared + module.shared_count; each++)
        if (each->in_use)
            memset(each->start, NAN_BYTE, each->size);
}

void prepare_shared_memory(const void *kernel)
{
    load_module_of(kernel);
    for (shared_variable *each = module.shared; each < module.shared + module.shared_count; each++) {
        memset(each->start, NAN_BYTE, each->size);
        each->in_use = false;
    }
}
