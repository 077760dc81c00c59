// Waits in inner, called by outer and main, after moving or copying its own text.
//   remap private|shared|memfd page|segment   moves that much onto such memory
//   remap twice page|segment                  maps it from the file again, and runs it there
#define _GNU_SOURCE
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

extern char __start_hot[], __stop_hot[];
#define HOT __attribute__((noinline, noclone, section("hot")))
HOT __attribute__((aligned(4096))) void inner(int (*wait)(void)) {
    wait();
    asm("");
}
HOT void outer(int (*wait)(void)) {
    inner(wait);
    asm("");
}

static char *start, *end;
static off_t offset;

static int find_text(struct dl_phdr_info *program, size_t size, void *unused) {
    for (const ElfW(Phdr) *s = program->dlpi_phdr; !start; s++)
        if (s->p_type == PT_LOAD && s->p_flags & PF_X) {
            start = (char *)program->dlpi_addr + (s->p_vaddr & -4096L);
            end = (char *)program->dlpi_addr + s->p_vaddr + s->p_memsz;
            offset = s->p_offset & -4096L;
        }
    return 1;
}

int main(int argc, char **argv) {
    dl_iterate_phdr(find_text, 0);
    if (!strcmp(argv[2], "page"))
        offset += __start_hot - start, start = __start_hot, end = __stop_hot;
    size_t n = (end - start + 4095) & -4096L;
    char *run = (char *)outer;
    if (!strcmp(argv[1], "twice")) {
        char *low = (char *)0x100000; // below the program itself
        run += (char *)mmap(low, n, PROT_READ | PROT_EXEC, MAP_PRIVATE, open(argv[0], O_RDONLY), offset) - start;
    } else {
        int fd = -1, flags = MAP_ANONYMOUS | (strcmp(argv[1], "private") ? MAP_SHARED : MAP_PRIVATE);
        if (!strcmp(argv[1], "memfd") && !ftruncate(fd = memfd_create("text", 0), n))
            flags = MAP_SHARED;
        char *copy = mmap(0, n, PROT_READ | PROT_WRITE, flags, fd, 0);
        memcpy(copy, start, n);
        mprotect(copy, n, PROT_READ | PROT_EXEC);
        if (mremap(copy, n, n, MREMAP_MAYMOVE | MREMAP_FIXED, start) == MAP_FAILED)
            return 1;
    }
    puts("ready");
    fflush(stdout);
    ((typeof(outer) *)run)(pause);
    return 0;
}
