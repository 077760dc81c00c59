// Each mode blocks on something, and prints "ready" and the number of the process to look at.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static const char *mode;
static char big[1 << 20];
static int ends[2];
static pthread_barrier_t both;

pthread_rwlock_t config_lock = PTHREAD_RWLOCK_INITIALIZER;
pthread_mutex_t stats_mutex = PTHREAD_MUTEX_INITIALIZER;
pthread_once_t setup_once = PTHREAD_ONCE_INIT;
pthread_cond_t work_came = PTHREAD_COND_INITIALIZER;
sem_t permits;

static int is(const char *name) { return strcmp(mode, name) == 0; }

static void ready(int pid) {
    printf("ready %d\n", pid);
    fflush(stdout);
}

static void start(const char *name, void *(*run)(void *)) {
    pthread_t thread;
    pthread_create(&thread, 0, run, 0);
    pthread_setname_np(thread, name);
}

// child returns 0 in the child.
static int child(const char *name) {
    int pid = fork();
    if (pid == 0) prctl(PR_SET_NAME, name);
    return pid;
}

static void *write_then_count(void *unused) {
    pthread_rwlock_wrlock(&config_lock);
    pthread_barrier_wait(&both);
    struct timespec late = {.tv_sec = time(0) + 3600};
    if (is("timed")) pthread_mutex_timedlock(&stats_mutex, &late);
    else pthread_mutex_lock(&stats_mutex);
    return 0;
}

static void setup(void) {
    pthread_barrier_wait(&both);
    pthread_mutex_lock(&stats_mutex);
}

static void *run_setup(void *unused) { pthread_once(&setup_once, setup); return 0; }
static void *count(void *unused) { pthread_mutex_lock(&stats_mutex); return 0; }
static void *acquire(void *unused) { sem_wait(&permits); return 0; }
static void *load(void *unused) { return dlopen("libm.so.6", RTLD_NOW); }
__attribute__((noinline)) static void *nap(void *unused) { for (;;) sleep(1000); }

static void *await_work(void *unused) {
    pthread_mutex_lock(&stats_mutex);
    for (;;) pthread_cond_wait(&work_came, &stats_mutex);
}

static void *spin(void *unused) { for (volatile long i = 0;; i++) {} }
static void *serve(void *unused) { for (;;) usleep(500); }

static int hold_loader(struct dl_phdr_info *info, size_t size, void *unused) {
    start("loads", load);
    ready(getpid());
    return pause();
}

static void threads(void) {
    pthread_barrier_init(&both, 0, 2);
    if (is("loader")) dl_iterate_phdr(hold_loader, 0);
    if (is("rwlock") || is("rdlock") || is("timed") || is("once")) {
        pthread_mutex_lock(&stats_mutex);
        start("other", is("once") ? run_setup : write_then_count);
        pthread_barrier_wait(&both);
        ready(getpid());
        if (is("once")) pthread_once(&setup_once, setup);
        if (is("rdlock")) pthread_rwlock_rdlock(&config_lock);
        pthread_rwlock_wrlock(&config_lock);
    }
    if (is("pool")) pthread_mutex_lock(&stats_mutex);
    sem_init(&permits, 0, 0);
    for (char name[] = "worker-0"; name[7] < '5'; name[7]++) {
        if (is("pool")) start(name, count);
        if (is("semaphore")) start(name, acquire);
        if (is("idle")) start(name, await_work);
    }
    if (is("progress")) start("spins", spin), start("serves", serve);
    if (is("pool") || is("semaphore") || is("progress")) ready(getpid()), nap(0);
    if (is("idle")) {
        int poller = epoll_create1(0);
        struct epoll_event event = {.events = EPOLLIN};
        pipe(ends);
        epoll_ctl(poller, EPOLL_CTL_ADD, ends[0], &event);
        ready(getpid());
        epoll_wait(poller, &event, 1, -1);
    }
}

// The parent waits for a child before it drains the child's pipe.
static void undrained(void) {
    pipe(ends);
    if (is("pipe-shared") && !child("bystander")) read(0, big, 1);
    int writer = child("writer");
    if (!writer) close(ends[0]), write(ends[1], big, sizeof big);
    if (is("pipe-thread")) start("may-drain", nap);
    if (is("pipe-alarm")) signal(SIGALRM, ready), alarm(3600);
    ready(getpid());
    waitpid(writer, 0, 0);
}

int main(int argc, char **argv) {
    mode = argv[1];
    threads();
    if (strncmp(mode, "pipe", 4) == 0) undrained();

    // In the other modes a child blocks on something that this process has.
    int file = open("app.lock", O_CREAT | O_RDWR, 0600);
    struct flock whole = {.l_type = F_WRLCK};
    if (is("flock")) flock(file, LOCK_EX);
    if (is("fcntl")) fcntl(file, F_SETLKW, &whole);
    if (is("ofd")) fcntl(file, F_OFD_SETLKW, &whole);
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    mkfifo("fifo", 0600);
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    bind(listener, (void *)&address, size);
    listen(listener, 1);
    getsockname(listener, (void *)&address, &size);
    pthread_mutex_t *shared = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(shared, &attributes);
    pthread_mutex_lock(shared);

    int waiter = child("waiter");
    if (!waiter) {
        close(file), close(listener), close(ends[1]);
        if (is("flock")) flock(open("app.lock", O_RDWR), LOCK_EX);
        if (is("fcntl")) fcntl(open("app.lock", O_RDWR), F_SETLKW, &whole);
        if (is("ofd")) fcntl(open("app.lock", O_RDWR), F_OFD_SETLKW, &whole);
        if (is("unix") || is("unix-cycle")) read(ends[0], big, 1);
        if (is("fifo")) open("fifo", O_RDONLY);
        if (is("shared")) pthread_mutex_lock(shared);
        int client = socket(AF_INET, SOCK_STREAM, 0);
        connect(client, (void *)&address, size);
        write(client, "PING\r\n", 6);
        if (is("poll")) poll(&(struct pollfd){client, POLLIN}, 1, 3600000);
        return recv(client, big, 1, 0);
    }
    if (is("tcp") || is("poll")) accept(listener, 0, 0);
    ready(waiter);
    if (is("unix-cycle")) read(ends[1], big, 1);
    nap(0);
}
