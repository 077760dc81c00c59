// Makes every kind of blocking and bulk system call, each in threads of its own,
// and checks every count, byte, error and deadline.
//
//   calls REST [SCENE...]   rests for up to REST microseconds between calls
//   calls list              names the scenes; those that mostly sleep share the last line
//
// CROWD in the environment is a number of idle threads to start first.
// It prints a line that starts with "harm" for each fault. A line of input makes
// it wait until every thread has got through another round, and print its score.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/futex.h>
#include <linux/io_uring.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

#ifndef LONG_MS
#define LONG_MS 1500
#endif

enum { SIZE = 600000, PIECE = 200, MESSAGES = 48, BRIEF_MS = LONG_MS / 375 };

typedef struct worker {
    const char *name;
    void (*round)(struct worker *);
    int fd, other, ms;
    char *buffer;
    unsigned long context;
    struct ring *ring;
    timer_t timer;
    atomic_long rounds;
} worker;

static char data[SIZE];
static int data_file, rest, semaphore = -1, started;
static worker workers[128];
static atomic_int score;

static long must(long result, const char *what) {
    if (result < 0) {
        printf("cannot %s: %s\n", what, strerror(errno));
        exit(1);
    }
    return result;
}
#define MUST(call) must((long)(call), #call)

static void harm(worker *w, const char *what, long got, long want) {
    if (score++ < 20)
        printf("harm: %s: %s is %ld, not %ld (errno %d)\n", w->name, what, got, want, errno);
}

static long expect(worker *w, long got, long want) {
    if (got != want)
        harm(w, "the result", got, want);
    return got;
}

static long clock_us(clockid_t clock) {
    struct timespec t;
    clock_gettime(clock, &t);
    return t.tv_sec * 1000000 + t.tv_nsec / 1000;
}

static long now_us(void) { return clock_us(CLOCK_MONOTONIC); }

// work is there to be traced, and so that each thread spends time in its own code.
__attribute__((noinline)) int work(int x) {
    volatile int y = x;
    for (int i = 0; i < 2000; i++)
        y += i;
    return y;
}

static void *run(void *arg) {
    worker *w = arg;
    for (unsigned seed = w - workers;; w->rounds++) {
        w->round(w);
        for (int n = rand_r(&seed) % 40; n > 0; n--)
            work(n);
        if (rest)
            usleep(rand_r(&seed) % rest);
    }
    return 0;
}

static void start(worker w) {
    pthread_t thread;
    w.buffer = malloc(SIZE);
    workers[started] = w;
    pthread_create(&thread, 0, run, &workers[started++]);
    pthread_setname_np(thread, w.name);
}

// Channels. The first descriptor reads and the second writes.

static void pipes(int fd[2]) { MUST(pipe(fd)); }
static void streams(int fd[2]) { MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, fd)); }
static void datagrams(int fd[2]) { MUST(socketpair(AF_UNIX, SOCK_DGRAM, 0, fd)); }

static int listener(int backlog) {
    struct sockaddr_in any = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    int fd = MUST(socket(AF_INET, SOCK_STREAM, 0));
    MUST(bind(fd, (void *)&any, sizeof any));
    MUST(listen(fd, backlog));
    return fd;
}

static int connect_to(int fd, int server) {
    struct sockaddr_in address;
    MUST(getsockname(server, (void *)&address, &(socklen_t){sizeof address}));
    return connect(fd, (void *)&address, sizeof address);
}

static void tcp(int fd[2]) {
    int server = listener(1);
    fd[1] = MUST(socket(AF_INET, SOCK_STREAM, 0));
    setsockopt(fd[1], SOL_SOCKET, SO_SNDBUF, &(int){100000}, sizeof(int));
    MUST(connect_to(fd[1], server));
    fd[0] = MUST(accept(server, 0, 0));
    close(server);
}

static void low_water(int fd[2]) {
    streams(fd);
    MUST(setsockopt(fd[0], SOL_SOCKET, SO_RCVLOWAT, &(int){SIZE}, sizeof(int)));
}

static void raw_terminal(int fd[2], int least, int tenths) {
    struct termios mode;
    fd[1] = MUST(posix_openpt(O_RDWR | O_NOCTTY));
    MUST(unlockpt(fd[1]));
    fd[0] = MUST(open(ptsname(fd[1]), O_RDWR | O_NOCTTY));
    tcgetattr(fd[0], &mode);
    cfmakeraw(&mode);
    mode.c_cc[VMIN] = least, mode.c_cc[VTIME] = tenths;
    MUST(tcsetattr(fd[0], TCSANOW, &mode));
}

static void terminal(int fd[2]) { raw_terminal(fd, 1, 0); }
static void patient_terminal(int fd[2]) { raw_terminal(fd, 60, 0); }
static void timing_terminal(int fd[2]) { raw_terminal(fd, 60, 255); }

// Writers. Each round sends all of data.

#define VECTOR(base) {{base, 1000}, {base + 1000, 0}, {base + 1000, SIZE / 2}, {base + 1000 + SIZE / 2, SIZE / 2 - 1000}}

// sent keeps the stream whole after a fault, so that it counts once.
static void sent(worker *w, long n) {
    for (n = expect(w, n, SIZE) < 0 ? 0 : n; n < SIZE;) {
        long more = write(w->fd, data + n, SIZE - n);
        n += more > 0 ? more : 0;
    }
}

static void by_write(worker *w) { sent(w, write(w->fd, data, SIZE)); }
static void by_writev(worker *w) { sent(w, writev(w->fd, (struct iovec[])VECTOR(data), 4)); }
static void by_pwritev2(worker *w) { sent(w, pwritev2(w->fd, (struct iovec[])VECTOR(data), 4, -1, 0)); }
static void by_send(worker *w) { sent(w, send(w->fd, data, SIZE, 0)); }
static void by_sendmsg(worker *w) { sent(w, sendmsg(w->fd, &(struct msghdr){0, 0, (struct iovec[])VECTOR(data), 4}, 0)); }
static void by_sendfile(worker *w) { sent(w, sendfile(w->fd, data_file, &(off_t){0}, SIZE)); }

static void by_sendmmsg(worker *w) {
    struct iovec v[] = VECTOR(data);
    struct mmsghdr m[2] = {{{0, 0, v, 3}}, {{0, 0, v + 3, 1}}};
    expect(w, sendmmsg(w->fd, m, 2, 0), 2);
    sent(w, m[0].msg_len + m[1].msg_len);
}

static void by_splice(worker *w) {
    int p[2];
    pipes(p);
    MUST(fcntl(p[1], F_SETPIPE_SZ, 1 << 20));
    expect(w, vmsplice(p[1], &(struct iovec){data, SIZE}, 1, 0), SIZE);
    sent(w, splice(p[0], 0, w->fd, 0, SIZE, 0));
    close(p[0]), close(p[1]);
}

static void by_drops(worker *w) {
    for (int i = 0; i < 6; i++)
        expect(w, write(w->fd, data + 10 * i, 10), 10), usleep(20);
}

// Readers.

static void received(worker *w, long n) {
    for (long more; n < SIZE; n += more > 0 ? more : 0)
        if ((more = read(w->fd, w->buffer + n, SIZE - n)) <= 0)
            harm(w, "a read", more, SIZE - n);
    if (memcmp(w->buffer, data, SIZE))
        harm(w, "the data's equality", 0, 1);
    memset(w->buffer, 0, SIZE);
}

static void received_all(worker *w, long n) { received(w, expect(w, n, SIZE) < 0 ? 0 : n); }

static void any_read(worker *w) { received(w, 0); }
static void whole_read(worker *w) { received_all(w, read(w->fd, w->buffer, SIZE)); }
static void whole_recv(worker *w) { received_all(w, recv(w->fd, w->buffer, SIZE, MSG_WAITALL)); }
static void whole_recvmsg(worker *w) { received_all(w, recvmsg(w->fd, &(struct msghdr){0, 0, (struct iovec[])VECTOR(w->buffer), 4}, MSG_WAITALL)); }

static void whole_with_control(worker *w) {
    received_all(w, recvmsg(w->fd, &(struct msghdr){0, 0, (struct iovec[])VECTOR(w->buffer), 4, (long[8]){}, 64}, MSG_WAITALL));
}

static void read_drops(worker *w) {
    if (expect(w, read(w->fd, w->buffer, 60), 60) == 60)
        expect(w, memcmp(w->buffer, data, 60), 0);
}

static void messages(worker *w, int sending) {
    struct iovec v[MESSAGES];
    struct mmsghdr m[MESSAGES];
    for (int i = 0; i < MESSAGES; i++) {
        v[i] = (struct iovec){(sending ? data : w->buffer) + i * 50 * PIECE, 50 * PIECE};
        m[i] = (struct mmsghdr){{0, 0, v + i, 1}};
    }
    if (expect(w, sending ? sendmmsg(w->fd, m, MESSAGES, 0) : recvmmsg(w->fd, m, MESSAGES, 0, 0), MESSAGES) == MESSAGES && !sending)
        expect(w, memcmp(w->buffer, data, MESSAGES * 50 * PIECE), 0);
}

static void send_messages(worker *w) { messages(w, 1); }
static void receive_messages(worker *w) { messages(w, 0); }

// Calls that are busy in the kernel. A filled buffer has no long run of what was there.

static void filled(worker *w, long n) {
    expect(w, n, SIZE);
    for (long i = 0; i + 16 <= n; i += 1000)
        if (!memcmp(w->buffer + i, data + i, 16))
            harm(w, "the offset of bytes that were not filled", i, -1);
    memcpy(w->buffer, data, SIZE);
}

static int device(worker *w, const char *path) { return w->fd ? w->fd : (w->fd = MUST(open(path, O_RDONLY))); }

static void random_bytes(worker *w) { filled(w, syscall(SYS_getrandom, w->buffer, SIZE, 0)); }
static void urandom(worker *w) { filled(w, read(device(w, "/dev/urandom"), w->buffer, SIZE)); }
static void urandom_vector(worker *w) { filled(w, preadv(device(w, "/dev/urandom"), (struct iovec[])VECTOR(w->buffer), 4, 0)); }
static void zeros(worker *w) { filled(w, read(device(w, "/dev/zero"), w->buffer, SIZE)); }

static void files(worker *w) {
    int fd = MUST(memfd_create("copy", 0));
    expect(w, write(fd, data, SIZE), SIZE);
    expect(w, sendfile(fd, data_file, &(off_t){0}, SIZE), SIZE);
    expect(w, copy_file_range(data_file, &(off_t){0}, fd, 0, SIZE, 0), SIZE);
    for (int i = 0; i < 3; i++)
        if (expect(w, pread(fd, w->buffer, SIZE, i * SIZE), SIZE) == SIZE)
            expect(w, memcmp(w->buffer, data, SIZE), 0);
    close(fd);
}

// Calls that time out.

static long queued_us(void) {
    long ran, queued = 0;
    FILE *f = fopen("/proc/thread-self/schedstat", "r");
    if (f && fscanf(f, "%ld %ld", &ran, &queued) >= 0)
        fclose(f);
    return queued / 1000;
}

// A timeout that starts over makes a call late. Time spent waiting for a processor does not count.
// Sockets count in ticks, and on a virtual machine the latest of those can be long ago.
#define TIMED(call, result, error)                                                   \
    do {                                                                             \
        long queued = w->ms == LONG_MS ? queued_us() : 0, began = now_us();          \
        long tick_age = began - clock_us(CLOCK_MONOTONIC_COARSE);                    \
        errno = 0;                                                                   \
        long got = call, failure = got < 0 ? errno : 0, took = now_us() - began;     \
        if (got != (result) || failure != (error))                                   \
            harm(w, "the result", got < 0 ? -failure : got, error ? -error : result); \
        else if (took + (tick_age > 0 ? tick_age : 0) < (w->ms - 10) * 1000L)        \
            harm(w, "the time in microseconds", took, w->ms * 1000L);                \
        else if (w->ms == LONG_MS && took - (queued_us() - queued) > LONG_MS * 1500L) \
            harm(w, "the time in microseconds", took, w->ms * 1000L);                \
    } while (0)

#define TIMESPEC (&(struct timespec){w->ms / 1000, w->ms % 1000 * 1000000})
#define TIMEVAL (&(struct timeval){w->ms / 1000, w->ms % 1000 * 1000})

static int with_timeouts(worker *w, int fd) {
    MUST(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, TIMEVAL, sizeof(struct timeval)));
    MUST(setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, TIMEVAL, sizeof(struct timeval)));
    return fd;
}

// stuck is a socket with nothing to read and no room to write.
static int stuck(worker *w) {
    int fd[2];
    if (!w->fd) {
        streams(fd);
        while (send(fd[0], data, SIZE, MSG_DONTWAIT) > 0)
            ;
        w->fd = with_timeouts(w, fd[0]);
        pipes(fd);
        w->other = fd[1];
    }
    return w->fd;
}

static int epoll(worker *w) { return w->fd ? w->fd : (w->fd = MUST(epoll_create1(0))); }

static void timed_epoll(worker *w) { TIMED(epoll_wait(epoll(w), (void *)w->buffer, 1, w->ms), 0, 0); }
static void timed_poll(worker *w) { TIMED(poll(0, 0, w->ms), 0, 0); }
static void timed_select(worker *w) { TIMED(select(0, 0, 0, 0, TIMEVAL), 0, 0); }
static void timed_sleep(worker *w) { TIMED(nanosleep(TIMESPEC, 0), 0, 0); }
static void timed_futex(worker *w) { TIMED(syscall(SYS_futex, &w->fd, FUTEX_WAIT, 0, TIMESPEC), -1, ETIMEDOUT); }
static void timed_signal(worker *w) { TIMED(sigtimedwait(&(sigset_t){{1 << (SIGUSR2 - 1)}}, 0, TIMESPEC), -1, EAGAIN); }
static void timed_semop(worker *w) { TIMED(semtimedop(semaphore, &(struct sembuf){0, -1}, 1, TIMESPEC), -1, EAGAIN); }
static void timed_recv(worker *w) { TIMED(recv(stuck(w), w->buffer, 1, 0), -1, EAGAIN); }
static void timed_preadv2(worker *w) { TIMED(preadv2(stuck(w), &(struct iovec){w->buffer, 1}, 1, -1, 0), -1, EAGAIN); }
static void timed_send(worker *w) { TIMED(send(stuck(w), data, 1, 0), -1, EAGAIN); }
static void timed_sendfile(worker *w) { TIMED(sendfile(stuck(w), data_file, &(off_t){0}, 1), -1, EAGAIN); }

static void timed_splice(worker *w) {
    stuck(w);
    TIMED(splice(w->fd, 0, w->other, 0, 1, 0), -1, EAGAIN);
}

static void timed_accept(worker *w) {
    if (!w->fd)
        w->fd = with_timeouts(w, listener(1));
    TIMED(accept(w->fd, 0, 0), -1, EAGAIN);
}

static void timed_connect(worker *w) {
    if (!w->fd) // a listener whose queue is full drops further attempts
        MUST(connect_to(socket(AF_INET, SOCK_STREAM, 0), w->fd = listener(0))), poll(&(struct pollfd){w->fd, POLLIN}, 1, -1);
    int fd = with_timeouts(w, MUST(socket(AF_INET, SOCK_STREAM, 0)));
    TIMED(connect_to(fd, w->fd), -1, EINPROGRESS);
    close(fd);
}

static void timed_terminal(worker *w) {
    int fd[2];
    if (!w->fd)
        raw_terminal(fd, 0, (w->ms + 99) / 100), w->fd = fd[0];
    TIMED(read(w->fd, w->buffer, 1), 0, 0);
}

static void timed_aio(worker *w) {
    if (!w->context)
        MUST(syscall(SYS_io_setup, 4, &w->context));
    TIMED(syscall(SYS_io_getevents, w->context, 1, 1, w->buffer, TIMESPEC), 0, 0);
}

static void timed_paio(worker *w) {
    if (!w->context)
        MUST(syscall(SYS_io_setup, 4, &w->context));
    TIMED(syscall(SYS_io_pgetevents, w->context, 1, 1, w->buffer, TIMESPEC, 0), 0, 0);
}

// two_events waits for one event that is there, and one that is not.
static void two_events(worker *w) {
    if (!w->context) {
        MUST(syscall(SYS_io_setup, 4, &w->context));
        w->fd = MUST(timerfd_create(CLOCK_MONOTONIC, 0));
    }
    struct iocb ready = {.aio_data = 1, .aio_fildes = data_file, .aio_buf = (long)w->buffer + 1000, .aio_nbytes = 1};
    struct iocb later = {.aio_data = 2, .aio_fildes = w->fd, .aio_lio_opcode = IOCB_CMD_POLL, .aio_buf = POLLIN};
    struct io_event events[2] = {};
    timerfd_settime(w->fd, 0, &(struct itimerspec){.it_value = *TIMESPEC}, 0);
    expect(w, syscall(SYS_io_submit, w->context, 2, (struct iocb *[]){&ready, &later}), 2);
    if (expect(w, syscall(SYS_io_getevents, w->context, 2, 2, events, 0), 2) == 2)
        expect(w, events[0].data + events[1].data, 3);
    else
        syscall(SYS_io_getevents, w->context, 1, 1, events, 0);
}

struct ring {
    int fd;
    struct io_uring_params p;
    char *memory;
    struct io_uring_sqe *request;
};

#define RING(r, offset) (*(atomic_uint *)(r->memory + r->p.offset))

// queue returns the ring, with a request in it, or 0 where io_uring is turned off.
static struct ring *queue(worker *w, struct io_uring_sqe request) {
    struct ring *r = w->ring;
    if (!r) {
        r = w->ring = calloc(1, sizeof *r);
        if ((r->fd = syscall(SYS_io_uring_setup, 4, &r->p)) >= 0) {
            r->memory = (char *)MUST(mmap(0, r->p.sq_off.array + 16, PROT_READ | PROT_WRITE, MAP_SHARED, r->fd, 0));
            r->request = (void *)MUST(mmap(0, sizeof request, PROT_READ | PROT_WRITE, MAP_SHARED, r->fd, IORING_OFF_SQES));
        }
    }
    if (r->fd < 0)
        return usleep(10000), NULL;
    *r->request = request;
    RING(r, sq_off.tail)++;
    return r;
}

static void timed_uring(worker *w) {
    struct timespec timeout = *TIMESPEC;
    struct ring *r = queue(w, (struct io_uring_sqe){IORING_OP_TIMEOUT, .addr = (long)&timeout, .len = 1});
    if (!r)
        return;
    TIMED(syscall(SYS_io_uring_enter, r->fd, 1, 1, IORING_ENTER_GETEVENTS, 0, 0), 1, 0);
    expect(w, RING(r, cq_off.tail) - RING(r, cq_off.head), 1);
    while (RING(r, cq_off.tail) == RING(r, cq_off.head))
        usleep(1000);
    RING(r, cq_off.head)++;
}

// uring_worker keeps a request pending in one of the kernel's threads.
static void uring_worker(worker *w) {
    int from[2], to[2];
    if (!w->ring) {
        pipes(from), pipes(to);
        struct io_uring_sqe splice = {IORING_OP_SPLICE, .fd = to[1], .splice_fd_in = from[0], .len = 100, .off = -1, .splice_off_in = -1};
        if (queue(w, splice))
            expect(w, syscall(SYS_io_uring_enter, w->ring->fd, 1, 0, 0, 0, 0), 1);
    }
    usleep(100000);
    if (w->ring->fd >= 0)
        expect(w, RING(w->ring, cq_off.tail), 0);
}

// forks makes children that come by the places where other threads wait.
static void forks(worker *w) {
    signal(SIGCHLD, SIG_IGN);
    if (MUST(fork()) == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        _exit(read(-1, w->buffer, 1) + usleep(1));
    }
    if (wait(0) != -1 || errno != ECHILD)
        harm(w, "the error", errno, ECHILD);
}

// A call that a real signal has ended looks, as its handler returns, much like one that a stop has cut.
// This handler leaves the number of another descriptor where arm64 has a call's first argument.
static int decoy;
static _Thread_local volatile int handled;
static int on_signal(int number) { return handled++, decoy; }

static void signalled(worker *w) {
    static const struct itimerspec soon = {.it_value = {0, 200000}};
    sigset_t none = {}, one = {{1 << (SIGUSR1 - 1)}};
    if (!w->fd) {
        decoy = data_file;
        sigaltstack(&(stack_t){w->buffer + 1000, 0, SIZE - 1000}, 0);
        sigaction(SIGUSR1, &(struct sigaction){(void *)on_signal, .sa_flags = SA_ONSTACK}, 0);
        pthread_sigmask(SIG_BLOCK, &one, 0);
        MUST(timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_signo = SIGUSR1, .sigev_notify = SIGEV_THREAD_ID, ._sigev_un._tid = gettid()}, &w->timer));
    }
    for (int i = 0; i < 20; i++) {
        int before = handled;
        if (i % 4)
            raise(SIGUSR1);
        else
            timer_settime(w->timer, 0, &soon, 0);
        if (expect(w, epoll_pwait(epoll(w), (void *)w->buffer, 1, -1, &none), -1) < 0)
            expect(w, errno, EINTR);
        expect(w, handled - before, 1);
    }
}

static void spin(worker *w) {
    for (int i = 0; i < 5000; i++)
        work(i);
}

static const struct scene {
    const char *name;
    void (*round)(worker *), (*reader)(worker *), (*channel)(int[2]);
    int timed;
} scenes[] = {
    {"write", by_write, any_read, pipes},
    {"writev", by_writev, any_read, pipes},
    {"pwritev2", by_pwritev2, whole_read, low_water},
    {"send", by_send, whole_recv, streams},
    {"sendmsg", by_sendmsg, whole_recvmsg, streams},
    {"control", by_send, whole_with_control, streams},
    {"tcp_control", by_send, whole_with_control, tcp},
    {"tcp", by_write, whole_recv, tcp},
    {"sendfile", by_sendfile, whole_recvmsg, tcp},
    {"splice", by_splice, any_read, streams},
    {"sendmmsg", by_sendmmsg, any_read, streams},
    {"datagrams", send_messages, receive_messages, datagrams},
    {"terminal", by_write, any_read, terminal},
    {"vmin", by_drops, read_drops, patient_terminal},
    {"vmin_vtime", by_drops, read_drops, timing_terminal},
    {"getrandom", random_bytes},
    {"urandom", urandom},
    {"preadv", urandom_vector},
    {"zero", zeros},
    {"files", files},
    {"uring_worker", uring_worker},
    {"fork", forks},
    {"signalled", signalled},
    {"spin", spin},
    {"epoll", timed_epoll, .timed = 1},
    {"poll", timed_poll, .timed = 1},
    {"select", timed_select, .timed = 1},
    {"nanosleep", timed_sleep, .timed = 1},
    {"futex", timed_futex, .timed = 1},
    {"sigtimedwait", timed_signal, .timed = 1},
    {"semtimedop", timed_semop, .timed = 1},
    {"timed_recv", timed_recv, .timed = 1},
    {"timed_preadv2", timed_preadv2, .timed = 1},
    {"timed_send", timed_send, .timed = 1},
    {"timed_sendfile", timed_sendfile, .timed = 1},
    {"timed_splice", timed_splice, .timed = 1},
    {"accept", timed_accept, .timed = 1},
    {"connect", timed_connect, .timed = 1},
    {"vtime", timed_terminal, .timed = 1},
    {"io_getevents", timed_aio, .timed = 1},
    {"io_pgetevents", timed_paio, .timed = 1},
    {"two_events", two_events, .timed = 1},
    {"io_uring_enter", timed_uring, .timed = 1},
};

static void play(const struct scene *s) {
    int fd[2] = {};
    if (s->round == timed_semop)
        semaphore = MUST(semget(IPC_PRIVATE, 1, 0600));
    if (s->channel) {
        s->channel(fd);
        start((worker){s->name, s->reader, fd[0]});
    }
    // A brief wait is often entered just as a stop comes, and a long one shows a timeout that starts over.
    start((worker){s->name, s->round, fd[1], .ms = BRIEF_MS});
    if (s->timed)
        start((worker){s->name, s->round, .ms = LONG_MS});
}

static void *idle(void *fd) {
    char byte;
    harm(&(worker){"crowd"}, "the result", read((long)fd, &byte, 1), 0);
    return 0;
}

// crowd starts threads that wait for ever.
static void crowd(int threads) {
    int fd[2];
    pthread_t thread;
    for (pipes(fd); threads > 0; threads--)
        MUST(-pthread_create(&thread, 0, idle, (void *)(long)fd[0]));
}

static void report(void) {
    long before[128], deadline = now_us() + 60000000 + LONG_MS * 1000;
    for (int i = 0; i < started; i++)
        before[i] = workers[i].rounds;
    for (int i = 0; i < started; i++) {
        while (workers[i].rounds == before[i] && now_us() < deadline)
            usleep(2000);
        if (workers[i].rounds == before[i])
            harm(&workers[i], "the number of further rounds", 0, 1);
    }
    printf("score %d\n", score);
}

int main(int argc, char **argv) {
    setlinebuf(stdout);
    for (int i = 0; i < SIZE; i++)
        data[i] = rand() % 255 + 1;
    data_file = MUST(memfd_create("data", 0));
    MUST(write(data_file, data, SIZE));
    rest = atoi(argv[1]);
    crowd(atoi(getenv("CROWD") ?: "0"));
    for (const struct scene *s = scenes; s < scenes + sizeof scenes / sizeof *s; s++) {
        int wanted = argc == 2;
        for (int i = 2; i < argc; i++)
            wanted |= !strcmp(argv[i], s->name);
        if (!strcmp(argv[1], "list"))
            printf(s->timed ? "%s " : "%s\n", s->name);
        else if (wanted)
            play(s);
    }
    if (!started)
        return 0;
    puts("ready");
    for (char line[100]; fgets(line, sizeof line, stdin);)
        report();
    score = 1000; // the waits on the semaphore now fail
    semctl(semaphore, 0, IPC_RMID);
}
