// Processes that are hard to trace, by the name in the argument. Each answers a line of input with "done".
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

__attribute__((noinline)) int work(int x) {
    volatile int y = x;
    for (int i = 0; i < 9; i++)
        y += i;
    return y;
}

static void *idle(void *arg) {
    for (;;)
        pause();
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void *timed_lock(void *arg) {
    pthread_mutex_timedlock(&mutex, &(struct timespec){time(0) + 3600});
    return 0;
}

static volatile char selector;
static volatile int signals;

static void on_signal(int signal) { selector = 0, signals |= 1 << signal; }

#ifdef PREEMPT
static ucontext_t scheduler, coroutine;
static void preempt(int signal) { swapcontext(&coroutine, &scheduler); }
#endif

// Room for a test to write code in.
__asm__(".pushsection .text; .p2align 4; .globl spare; spare: .skip 256; .popsection");
extern char spare[];

// Spins until a signal, and makes no system call. It returns whether the registers kept their values.
static int keeps_registers(void) {
#ifdef __aarch64__
    if (getauxval(AT_HWCAP) & HWCAP_SVE) {
        long wrong;
        __asm__ volatile(".arch_extension sve; ptrue p1.b; index z1.b, #1, #1\n"
                         "1: ldr w0, [%1]; cbz w0, 1b\n"
                         "ptrue p2.b; index z2.b, #1, #1; cmpeq p3.b, p1/z, z1.b, z2.b; cntp %0, p2, p3.b; decb %0"
                         : "=&r"(wrong) : "r"(&signals) : "x0", "v1", "v2", "cc", "memory");
        return !wrong;
    }
#endif
    for (double i = 0, twice = 0; !signals; i++, twice += 2)
        if (2 * i != twice)
            return 0;
    return 1;
}

// Reserves every free page of a range whose size is a power of two.
static void fill(char *start, size_t size) {
    if (mmap(start, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0) != start && size > getpagesize())
        fill(start, size / 2), fill(start + size / 2, size / 2);
}

int main(int argc, char **argv) {
    pthread_t thread;
    setlinebuf(stdout);
#ifdef PREEMPT
    signal(SIGVTALRM, preempt);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){{3600}, {3600}}, 0);
#endif
    if (!strcmp(argv[1], "threads")) // whose stacks fill the 2 GB below the libraries
        for (int i = 0; i < 300; i++)
            pthread_create(&thread, 0, idle, 0);
    if (!strcmp(argv[1], "crowded")) // no room is left near the program's own code
        fill((char *)((size_t)work & ~0xffffUL) - (1UL << 31), 1UL << 32);
    if (!strcmp(argv[1], "lock")) {
        pthread_mutex_lock(&mutex);
        pthread_create(&thread, 0, timed_lock, 0);
    }
    if (!strcmp(argv[1], "registers") || !strcmp(argv[1], "sleep"))
        signal(SIGUSR1, on_signal);
    if (!strcmp(argv[1], "dispatch")) { // until SIGUSR1, any system call raises SIGSYS
        const int set_dispatch = 59, on = 1;
        signal(SIGSYS, on_signal), signal(SIGUSR1, on_signal);
        puts(prctl(set_dispatch, on, 0, 0, &selector) ? "ready without" : "ready with");
        for (selector = 1; !signals;)
            work(1);
        printf("survived %s\n", signals == 1 << SIGUSR1 ? "well" : "SIGSYS");
    } else {
        printf("ready %lu\n", (unsigned long)spare);
    }
    if (!strcmp(argv[1], "registers"))
        printf("kept %d\n", keeps_registers());
    if (!strcmp(argv[1], "sleep"))
        printf("slept %d\n", nanosleep(&(struct timespec){3600}, 0));
    if (!strcmp(argv[1], "epoll")) {
        struct epoll_event event = {EPOLLIN};
        int fd = epoll_create1(0);
        epoll_ctl(fd, EPOLL_CTL_ADD, 0, &event);
        printf("woken %d\n", epoll_wait(fd, &event, 1, 3600000));
    }
    for (char line[100]; fgets(line, sizeof line, stdin);)
        printf("done %d\n", work(0));
}
