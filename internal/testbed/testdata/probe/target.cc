// A process to trace. It prints "ready", and answers each command on standard
// input with "done" and a number. It aborts if it notices any harm.
//
//   g++ -O2 -g -pthread target.cc sites-amd64.S -o target
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#ifdef __clang__
#define KEEP __attribute__((noinline))
#else
#define KEEP __attribute__((noipa))
#endif
#define CHECK(condition) ((condition) ? (void)0 : (perror(#condition), abort()))

using Site = uint64_t(uint64_t);

static volatile uint64_t sink;
static jmp_buf escape;
static bool stepped;

extern "C" {
#ifdef __aarch64__
// Those with no landing pad can only be called by name.
#define NAMED_SITES(X) X(site_page) X(site_address) X(site_literal) X(site_vector) X(site_branch) X(site_return) X(site_veneer)
#define SITES site_signed, site_signed_late, site_tail, site_loop, site_switch, too_short, jumped_into, jumps_in, untimed
uint64_t site_exclusive(uint64_t, uint64_t *);
#else
#define NAMED_SITES(X)
#define SITES                                                                                                  \
  site_rip, site_branch, site_call, site_call_memory, site_hop, site_tail, site_loop, site_jrcxz, site_switch, \
      site_data, site_pages, too_short, jumped_into, jumps_in, untimed
#endif
#define DECLARE(site) Site site;
NAMED_SITES(DECLARE)
Site SITES, state_survives;

KEEP uint64_t step(uint64_t x) { return (x ^ x >> 29) * 0x9e3779b97f4a7c15u + 1; }

KEEP uint64_t descend(uint64_t depth, useconds_t nap) {
  if (depth == 0) return usleep(nap);
  sink = descend(depth - 1, nap);
  return depth;
}

KEEP uint64_t throws(uint64_t x) {
  if (x % 2) throw std::runtime_error("odd");
  return x * 3 + sink * 0;
}

KEEP uint64_t catches(uint64_t x) {
  try {
    return throws(x) + 1;
  } catch (const std::runtime_error &) {
    return 7;
  }
}

KEEP uint64_t jumps_out(uint64_t x) {
  if (x % 2) longjmp(escape, 1);
  return x * 5 + sink * 0;
}

KEEP uint64_t run_sites(uint64_t rounds) {
  static Site *const volatile sites[] = {SITES, step};
  uint64_t sum = 0;
  for (uint64_t i = 0; i < rounds; i++) {
    for (Site *site : sites) sum = sum * 31 + site(i % 8);
#define CALL(site) sum = sum * 31 + site(i % 8);
    NAMED_SITES(CALL)
#ifdef __aarch64__
    uint64_t word = stepped ? 3 : i % 4;  // 3 skips the store, which would fail for ever
    sum += site_exclusive(i % 8, &word);
#endif
    CHECK(state_survives(0x202 | (i * 0x9e3779b1u >> 8 & 0xcd5)));
  }
  return sum;
}
}

namespace pool {
KEEP uint64_t take(int x) { return x * 0x12345u + sink; }
}

template <class F>
static void background(F work) {
  std::thread(work).detach();
}

static void on(int signal, void (*handler)(int, siginfo_t *, void *)) {
  struct sigaction action = {};
  action.sa_sigaction = handler;
  action.sa_flags = SA_RESTART | SA_SIGINFO;
  sigaction(signal, &action, nullptr);
}

static void block_signals() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
}

static std::atomic<uint64_t> laps, queued, delivered;

// Threads that check the sites' results, under a hail of signals whose handler does too.
static void spin(uint64_t threads) {
  static const uint64_t expected = run_sites(8);
  on(SIGRTMIN, [](int, siginfo_t *, void *) { CHECK(run_sites(8) == expected), delivered++; });
  for (uint64_t i = 0; i < threads; i++)
    background([] {
      for (;; laps++) CHECK(run_sites(8) == expected);
    });
  background([] {
    for (block_signals();; usleep(300)) {
      if (queued - delivered < 100 && sigqueue(getpid(), SIGRTMIN, {}) == 0) queued++;
      std::thread(run_sites, 1).join();
    }
  });
  background([] { block_signals(), CHECK(sleep(100000) == 0); });
  background([] { block_signals(), CHECK(poll(nullptr, 0, -1) == 0); });
  block_signals();
}

// Waits for the spinning threads to make progress, and for every signal so far to arrive.
static uint64_t progress() {
  for (uint64_t lap = laps, sent = queued; laps < lap + 10 || delivered < sent;) usleep(1000);
  sigset_t mask;
  pthread_sigmask(SIG_BLOCK, nullptr, &mask);
  return sigismember(&mask, SIGRTMIN);
}

static std::atomic<bool> parked, released;
static uintptr_t park_low, park_high;

// Keeps a thread in a signal handler that interrupted it between two addresses.
static void park(uintptr_t low, uintptr_t high) {
  static const uint64_t expected = run_sites(8);
  park_low = low, park_high = high;
#ifdef __aarch64__  // which cannot step itself, so it is sent signals until one finds it there
  on(SIGTRAP, [](int, siginfo_t *, void *context) {
    if (static_cast<ucontext_t *>(context)->uc_mcontext.pc - park_low < park_high - park_low)
      for (parked = true; !released;) usleep(1000);
  });
  std::thread thread([] {
    while (!released) CHECK(run_sites(8) == expected);
    parked = false;
  });
  for (; !parked; usleep(100)) pthread_kill(thread.native_handle(), SIGTRAP);
  thread.detach();
#else
  on(SIGTRAP, [](int, siginfo_t *, void *context) {
    greg_t *regs = static_cast<ucontext_t *>(context)->uc_mcontext.gregs;
    if (uintptr_t(regs[REG_RIP]) - park_low >= park_high - park_low) return;
    regs[REG_EFL] &= ~0x100;
    for (parked = true; !released;) usleep(1000);
  });
  background([] {
    asm volatile("sub $128, %%rsp; pushfq; orq $0x100, (%%rsp); popfq; add $128, %%rsp" ::: "cc");  // single-step
    CHECK(run_sites(8) == expected);
    parked = false;
  });
  while (!parked) usleep(1000);
#endif
}

static std::atomic<uint64_t> clone_calls, clones_done;

// Two threads that have the main thread's TLS, and that call step once they are told how often.
static void start_clones() {
  alignas(16) static char stacks[2][1 << 16];
  for (auto &stack : stacks)
    clone(
        [](void *) {
          while (clone_calls == 0) sched_yield();
          for (uint64_t i = 0, x = 1; i < clone_calls; i++) x = step(x);
          return clones_done++, 0;
        },
        stack + sizeof stack, CLONE_VM | CLONE_THREAD | CLONE_SIGHAND, nullptr);
}

static void forbid(uint32_t call) {
  sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  sock_fprog program = {4, rules};
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

static uint64_t obey(const std::string &command, uint64_t a, uint64_t b, char **argv) {
  static void *plugin;
  static pid_t child;
  uint64_t sum = 0;
  if (command == "sites") return run_sites(a);
  if (command == "stepped") return stepped = true, run_sites(a);
  if (command == "take") return pool::take(a);
  if (command == "descend") return descend(a, b);
  if (command == "progress") return progress();
  if (command == "spin") spin(a);
  if (command == "clones") start_clones();
  if (command == "clones_call")
    for (clone_calls = a; clones_done < 2;) usleep(1000);
  if (command == "forbid") forbid(a);
  if (command == "park") park(a, b);
  if (command == "park_entry") park(uintptr_t(site_branch) + 1, uintptr_t(site_branch) + 5);
  if (command == "release")
    for (released = true; parked;) usleep(1000);
  if (command == "threads") {
    std::vector<std::thread> threads;
    std::atomic<uint64_t> started = 0;
    for (uint64_t t = 0; t < a; t++)
      threads.emplace_back([&] {
        for (started++; started < a;) usleep(1000);
        for (uint64_t i = 0, x = 1; i < b; i++) x = step(x);
      });
    for (auto &thread : threads) thread.join();
  }
  if (command == "escape")
    for (volatile uint64_t i = 0; i < a; i = i + 1) {
      sum += catches(i);
      if (!setjmp(escape)) sink = jumps_out(i);
    }
  if (command == "epoll") {  // in the main thread too, until the next command
    static const int idle = epoll_create1(0), input = epoll_create1(0);
    static epoll_event event = {EPOLLIN, {}};
    background([] { CHECK(epoll_wait(idle, &event, 1, -1) >= 0); });
    epoll_ctl(input, EPOLL_CTL_ADD, 0, &event);
    puts("done 0"), fflush(stdout);
    CHECK(epoll_wait(input, &event, 1, -1) == 1);
  }
  if (command == "fork") {  // the child works, and then waits for SIGUSR1 to work again
    block_signals();
    if ((child = fork()) != 0) return child;
    sigset_t usr1;
    sigemptyset(&usr1), sigaddset(&usr1, SIGUSR1);
    uint64_t before = run_sites(100);
    puts("forked"), fflush(stdout);
    CHECK(sigwaitinfo(&usr1, nullptr) == SIGUSR1);
    _exit(run_sites(100) != before);
  }
  if (command == "reap") {
    int status;
    kill(child, SIGUSR1), waitpid(child, &status, 0);
    return status;
  }
  if (command == "exec") execv(argv[0], argv);
  if (command == "dlopen") plugin = dlopen(argv[1], RTLD_NOW);
  if (command == "plugin") return reinterpret_cast<Site *>(dlsym(plugin, "plugin_step"))(a);
  if (command == "dlclose") dlclose(plugin);
  return sum;
}

int main(int, char **argv) {
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  puts("ready"), fflush(stdout);
  for (char line[100], command[100]; fgets(line, sizeof line, stdin);) {
    unsigned long a = 0, b = 0;
    sscanf(line, "%s %lu %lu", command, &a, &b);
    printf("done %lu\n", static_cast<unsigned long>(obey(command, a, b, argv)));
    fflush(stdout);
  }
  _exit(0);
}
