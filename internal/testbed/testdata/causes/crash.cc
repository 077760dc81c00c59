// Each mode ends the process in its own way.
#include <cassert>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <fcntl.h>
#include <pthread.h>
#include <stdexcept>
#include <sys/mman.h>
#include <unistd.h>

#define APART extern "C" __attribute__((noinline))

struct Account { long id, balance; };
volatile long sink;
void (*volatile callback)();
const char *mode;

APART void deposit(Account *a) { a->balance += 1; }
APART long audit(Account *a) { return a->balance; }
APART void check(int balance) { assert(balance >= 0 && "ledger went negative"); }
APART void load() { throw std::runtime_error("config key missing: \x1b[2Jdb.url"); }
APART long descend(long n) { volatile char room[200]; room[0] = n; return descend(n + 1) + room[0]; }
APART void aborts(int, siginfo_t *, void *) { abort(); }
APART void reraises(int number) { signal(number, SIG_DFL); raise(number); }

// Two threads meet at a static whose initializer never returns.
APART int compute() { puts("ready"); fflush(stdout); return pause(); }
APART void *settings(void *) {
    static int value = compute();
    return &value;
}

static bool is(const char *name) { return strcmp(mode, name) == 0; }

APART void *fail(void *) {
    struct sigaction action = {};
    action.sa_sigaction = aborts, action.sa_flags = SA_SIGINFO;
    if (is("handler")) sigaction(SIGSEGV, &action, 0);
    if (is("plain-handler")) signal(SIGSEGV, reraises);
    if (is("term-handler")) sigaction(SIGTERM, &action, 0), raise(SIGTERM);
    if (is("write")) deposit((Account *)sink);
    if (is("read-only")) deposit((Account *)mmap(0, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    if (is("assert")) check(sink - 1);
    if (is("throw")) load();
    if (is("throw-int")) throw 7;
    if (is("nested")) try { throw std::logic_error("first"); } catch (...) { load(); }
    if (is("rethrow")) std::rethrow_exception(std::make_exception_ptr(std::out_of_range("index 9")));
    if (is("double-free")) { char *volatile p = (char *)malloc(20); free(p); free(p); }
    if (is("overflow")) sink = descend(0);
    if (is("call")) callback();
    if (is("bus")) {
        int file = open("bus.dat", O_RDWR | O_CREAT, 0600);
        sink = ftruncate(file, 4096);
        Account *mapped = (Account *)mmap(0, 4096, PROT_READ, MAP_SHARED, file, 0);
        sink = ftruncate(file, 0);
        sink = audit(mapped);
    }
    sink = audit((Account *)sink);
    return 0;
}

int main(int, char **argv) {
    mode = argv[1];
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 256 << 10);
    pthread_create(&thread, &small, is("guard") ? settings : fail, 0);
    if (is("guard")) settings(0);
    pthread_join(thread, 0);
}
