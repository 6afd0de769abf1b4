// Small programs that each do one thing that the syscall host must handle or refuse.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <cpuid.h>
#include <fcntl.h>
#include <netdb.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

static volatile long flag, balance;
static const char *argument;

static void in_two_threads(void *(*body)(void *)) {
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, body, NULL);
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
}

static void *deposit(void *unused) {
    long before = balance;
    write(1, ".", 1);
    balance = before + 1;
    return NULL;
}
static void race(void) { puts("start"), in_two_threads(deposit), printf("%ld", balance); }

static void *append(void *unused) {
    int file = open("log", O_WRONLY | O_CREAT, 0666);
    lseek(file, 0, SEEK_END), pwrite(file, "x", 1, lseek(file, 0, SEEK_CUR));
    return NULL;
}
static void file_race(void) {
    puts("start"), in_two_threads(append), printf("%ld", lseek(open("log", O_RDONLY), 0, SEEK_END));
}

static void *raise_flag(void *unused) { return usleep(2500), flag = 1, NULL; }
static void flag_later(void) { pthread_create(&(pthread_t){0}, NULL, raise_flag, NULL); }
static void spin(void) { for (flag_later(); !flag;) {} puts("done"); }
static void spin_counting(void) { for (flag_later(); !flag;) balance++; }
static void spin_on_counter(void) { for (flag_later(); !flag;) __rdtsc(); puts("done"); }
static void compute(void) { while (balance < 30000000) balance++; puts("done"); }

static void spin_on_clock(void) {
    struct timespec start, now;
    clock_gettime(CLOCK_MONOTONIC, &start);
    do clock_gettime(CLOCK_MONOTONIC, &now); while (now.tv_sec < start.tv_sec + 3);
    puts("done");
}

static void print_entropy(void) {
    unsigned long random;
    unsigned core, a, b, c, d;
    getrandom(&random, sizeof random, 0);
    __cpuid_count(7, 0, a, b, c, d);
    __cpuid_count(11, 0, a, b, c, d);
    printf("%lx %p %p %llu %d\n", random, &random, malloc(1 << 20), __rdtscp(&core), getpid());
}

// Starts with much that a snapshot must copy, and uses it all once its input has ended.
static int ends[2];
static void *forward(void *unused) {
    char byte;
    sigaltstack(&(stack_t){malloc(1 << 16), 0, 1 << 16}, NULL);
    while (read(ends[0], &byte, 1) == 1) putchar(byte);
    return NULL;
}
static void busy_start(void) {
    int set = epoll_create1(0), timer = timerfd_create(CLOCK_MONOTONIC, 0), watcher = inotify_init();
    int file = open("notes", O_RDWR | O_CREAT, 0666);
    pthread_t thread;
    char line[99] = "";
    pipe(ends), write(file, "early ", 6), fputs("starting\n", stderr);
    if (!fork()) close(ends[1]), sleep(5), write(file, "child ", 6), _exit(0);
    pthread_create(&thread, NULL, forward, NULL);
    inotify_add_watch(watcher, "notes", IN_MODIFY);
    timerfd_settime(timer, 0, &(struct itimerspec){{0}, {9}}, NULL);
    epoll_ctl(set, EPOLL_CTL_ADD, timer, &(struct epoll_event){EPOLLIN});
    epoll_ctl(set, EPOLL_CTL_ADD, watcher, &(struct epoll_event){EPOLLIN | EPOLLONESHOT});
    usleep(100);
    read(0, line, sizeof line), print_entropy();
    for (int i = 0; i < 2; i++) epoll_wait(set, &(struct epoll_event){0}, 1, -1), write(file, "late ", 5);
    write(ends[1], line, pread(file, line, sizeof line, 0)), close(ends[1]), pthread_join(thread, NULL);
}

static void dial(void) {
    struct addrinfo *found;
    char reply[99] = "";
    int failure = getaddrinfo(argument, "80", &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (failure) return (void)puts(gai_strerror(failure));
    int connection = socket(found->ai_family, SOCK_STREAM, 0);
    if (connect(connection, found->ai_addr, found->ai_addrlen) || read(connection, reply, 98) < 0) printf("%m\n");
    else puts(reply);
}

static void dial_unix(void) {
    struct sockaddr_un name = {AF_UNIX};
    strcpy(name.sun_path, argument);
    connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&name, sizeof name), printf("%m\n");
}

static void trace(void) { ptrace(PTRACE_TRACEME, 0, 0, 0); }
static void unknown_call(void) { syscall(9999); }
static void stop(void) { raise(SIGSTOP); }
static void profile(void) { setitimer(ITIMER_PROF, &(struct itimerval){{1}, {1}}, NULL); }
static void lease(void) { fcntl(0, F_SETLEASE, F_RDLCK); }
static void adopt(void) { prctl(PR_SET_CHILD_SUBREAPER, 1); }
static void share_files(void) { syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0); }
static void futex_operation(void) { syscall(SYS_futex, &flag, 5, 0, 0, &flag, 0); }
static void silent_timer(void) { timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_NONE}, &(timer_t){0}); }
static void pass_descriptor(void) { sendmsg(0, &(struct msghdr){.msg_controllen = 24}, 0); }
static void change_mapped(void) { mmap(NULL, 1, PROT_READ, MAP_SHARED, open(argument, O_RDONLY), 0), truncate(argument, 0); }

#define HABIT(name) if (!strcmp(arguments[1], #name)) return name(), 0
int main(int count, char **arguments) {
    setbuf(stdout, NULL);
    argument = arguments[2];
    HABIT(race); HABIT(file_race); HABIT(spin); HABIT(spin_counting); HABIT(spin_on_counter); HABIT(compute);
    HABIT(spin_on_clock); HABIT(print_entropy); HABIT(busy_start); HABIT(dial); HABIT(dial_unix);
    HABIT(trace); HABIT(unknown_call); HABIT(stop); HABIT(profile); HABIT(lease); HABIT(adopt);
    HABIT(share_files); HABIT(futex_operation); HABIT(silent_timer); HABIT(pass_descriptor); HABIT(change_mapped);
    return 1;
}
