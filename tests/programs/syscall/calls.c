// Prints what system calls do, so that the real kernel and the syscall host can be compared.
// Its argument names one group of calls. It runs in an empty folder.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <sys/times.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

// Prints an expression with its value, or with its error if that is -1.
#define SHOW(...) show(#__VA_ARGS__, (long)(__VA_ARGS__))
static void show(const char *text, long value) {
    if (value == -1) printf("%s: %s\n", text, strerror(errno));
    else printf("%s = %ld\n", text, value);
}

static char text[4096];
static struct stat info;
static const struct timespec MOMENT = {0, 1000000};

static int ending(pid_t child) {
    int status = -2;
    waitpid(child, &status, 0);
    return status & ~0x80; // whether a core was dumped depends on the machine
}
#define IN_CHILD(...) ({ pid_t child = fork(); if (!child) { __VA_ARGS__; _exit(0); } child; })

static void write_file(const char *path, const char *content, int mode) {
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC, mode);
    write(file, content, strlen(content));
    close(file);
}

static void files(void) {
    SHOW(umask(027) >= 0);
    int file = open("a", O_RDWR | O_CREAT | O_EXCL, 0666);
    SHOW(open("a", O_CREAT | O_EXCL, 0666));
    SHOW(open("missing/a", O_CREAT, 0666));
    SHOW(open("a/", O_RDONLY));
    SHOW(open("a", O_DIRECTORY));
    SHOW(open(".", O_WRONLY));
    SHOW(writev(file, (struct iovec[]){{"hello ", 6}, {"world", 5}}, 2));
    SHOW(pwrite(file, "W", 1, 6));
    SHOW(pwritev(file, (struct iovec[]){{"H", 1}}, 1, 0));
    SHOW(lseek(file, -5, SEEK_END));
    SHOW(readv(file, (struct iovec[]){{text, 2}, {text + 2, 9}}, 2));
    SHOW(preadv(file, (struct iovec[]){{text + 5, 5}}, 1, 0));
    puts(text);
    SHOW(lseek(file, -99, SEEK_CUR));
    SHOW(lseek(file, 2, SEEK_DATA));
    SHOW(lseek(file, 2, SEEK_HOLE));
    SHOW(lseek(file, 99, SEEK_DATA));
    SHOW(ftruncate(file, 5));
    SHOW(fcntl(file, F_SETFL, O_APPEND));
    SHOW(write(file, "!", 1));
    SHOW(fcntl(file, F_GETFL) & (O_APPEND | O_ACCMODE));
    SHOW(fsync(file));
    SHOW(fstat(file, &info) + info.st_size);
    SHOW(info.st_mode);
    SHOW(posix_fallocate(file, 0, 100) + lseek(file, 0, SEEK_END));
    SHOW(truncate("a", 3) + stat("a", &info) + info.st_size);
    SHOW(truncate(".", -1));
    SHOW(chmod("a", 0700) + fchmod(file, 0600) + stat("a", &info) + info.st_mode);
    SHOW(chown("a", -1, -1) + fchown(file, getuid(), getgid()) + lchown("a", -1, -1));
    SHOW(access("a", R_OK | W_OK));
    SHOW(access("a", X_OK));
    SHOW(utimensat(AT_FDCWD, "a", (struct timespec[]){{1, 2}, {3, 4}}, 0));
    SHOW(futimens(file, (struct timespec[]){{0, UTIME_NOW}, {0, UTIME_OMIT}}));
    struct statx extended;
    SHOW(statx(AT_FDCWD, "a", 0, STATX_BASIC_STATS, &extended) + extended.stx_mtime.tv_sec + extended.stx_size);
    SHOW(statfs(".", &(struct statfs){0}) + fstatfs(file, &(struct statfs){0}));
    int reader = open("a", O_RDONLY), waiting;
    SHOW(write(reader, "x", 1));
    SHOW(ftruncate(reader, 0));
    SHOW(ioctl(reader, FIONREAD, &waiting) + waiting);
    SHOW(unlink("a") + pread(reader, text, 9, 0));
    SHOW(read(creat("b", 0600), text, 1));
    SHOW(read(open(".", O_RDONLY), text, 1));
    SHOW(read(open("/dev/null", O_RDONLY), text, 9) + write(open("/dev/null", O_WRONLY), "x", 1));
    SHOW(read(open("/dev/zero", O_RDONLY), text, 9) + read(open("/dev/urandom", O_RDONLY), text, 9));
    SHOW(stat("/dev/null", &info) + info.st_rdev);
    SHOW(write(open(".", O_TMPFILE | O_RDWR, 0600), "x", 1));
    SHOW(open((char *)8, O_RDONLY));
}

static void directories(void) {
    SHOW(mkdir("d", 0777) + mkdir("d/e", 0777) + mkdir("f", 0777));
    SHOW(mkdir("d", 0777));
    write_file("d/one", "1", 0666);
    write_file("d/two", "22", 0666);
    SHOW(symlink("one", "d/link") + symlink("loop", "loop") + link("d/one", "d/hard"));
    SHOW(link("d", "again"));
    SHOW(stat("d/link", &info) + info.st_nlink);
    SHOW(lstat("d/link", &info) + S_ISLNK(info.st_mode));
    SHOW(open("d/link", O_NOFOLLOW));
    SHOW(open("loop", O_RDONLY));
    SHOW(readlink("d/link", text, 2));
    SHOW(readlink("d/one", text, 9));
    SHOW(rmdir("d"));
    SHOW(rmdir("d/one"));
    SHOW(unlink("d"));
    SHOW(unlink("none"));
    SHOW(rename("d", "d/e/inner"));
    SHOW(rename("f", "d"));
    SHOW(rename("d/one", "d/hard"));
    SHOW(renameat2(AT_FDCWD, "d/two", AT_FDCWD, "d/one", RENAME_NOREPLACE));
    SHOW(rename("d/two", "d/one") + stat("d/link", &info) + info.st_size);
    int folder = open("d", O_DIRECTORY);
    SHOW(rename("d", "f") + mkdirat(folder, "g", 0777) + unlinkat(folder, "e", AT_REMOVEDIR));
    struct dirent **entries;
    for (int count = scandir("f", &entries, NULL, alphasort), i = 0; i < count; i++)
        printf("%s %d\n", entries[i]->d_name, entries[i]->d_type);
    SHOW(syscall(SYS_getdents64, folder, text, 8));
    SHOW(chdir("f/one"));
    SHOW(fchdir(folder) + chdir("g/../g"));
    puts(strrchr(getcwd(text, sizeof text), '/'));
    SHOW(syscall(SYS_getcwd, text, 2));
    SHOW(rmdir("../g") + syscall(SYS_getcwd, text, sizeof text));
    SHOW(mkdir("inside", 0777));
    memset(text, 'n', 300);
    SHOW(mkdirat(folder, text, 0777));
}

static void watches(void) {
    int watcher = inotify_init1(IN_NONBLOCK), kinds = IN_CREATE | IN_MODIFY | IN_MOVE | IN_DELETE;
    SHOW(inotify_add_watch(watcher, ".", kinds));
    SHOW(read(watcher, text, sizeof text));
    write_file("a", "1", 0666);
    SHOW(inotify_add_watch(watcher, "a", IN_MOVE_SELF));
    SHOW(rename("a", "b") + mkdir("c", 0777) + rmdir("c"));
    SHOW(inotify_rm_watch(watcher, 2));
    SHOW(inotify_rm_watch(watcher, 2));
    SHOW(poll(&(struct pollfd){watcher, POLLIN}, 1, -1));
    SHOW(read(watcher, text, 1));
    for (long size = read(watcher, text, sizeof text), at = 0; at < size;) {
        struct inotify_event *event = (void *)(text + at);
        // The order of a file's own event and its folder's differs between kernels.
        if (event->wd == 1) printf("%x %s\n", event->mask, event->name);
        at += sizeof *event + event->len;
    }
    pid_t child = IN_CHILD(nanosleep(&MOMENT, NULL), unlink("b"));
    SHOW(fcntl(watcher, F_SETFL, 0) + read(watcher, text, sizeof text) + ending(child));
}

static void descriptors(void) {
    int ends[2], waiting;
    SHOW(close_range(3, ~0, 0) + pipe2(ends, O_CLOEXEC) + ends[1]);
    SHOW(dup(3) + dup2(3, 3) + dup2(4, 20) + fcntl(3, F_DUPFD_CLOEXEC, 20));
    SHOW(dup3(3, 3, 0));
    SHOW(dup(99));
    SHOW(fcntl(20, F_GETFD) + 2 * fcntl(21, F_GETFD));
    SHOW(ioctl(20, FIOCLEX) + ioctl(21, FIONCLEX) + fcntl(20, F_GETFD) + 2 * fcntl(21, F_GETFD));
    SHOW(close_range(21, 21, CLOSE_RANGE_CLOEXEC) + fcntl(20, F_SETFD, 0) + fcntl(21, F_GETFD));
    SHOW(isatty(3) + fcntl(3, F_GETPIPE_SZ));
    SHOW(lseek(3, 0, SEEK_SET));
    SHOW(pread(3, text, 1, 0));
    SHOW(pwrite(4, text, 1, 0));
    SHOW(write(open("/dev/fd/4", O_WRONLY), "abc", 3) + ioctl(3, FIONREAD, &waiting) + waiting);
    SHOW(stat("/dev/fd/4", &info) + S_ISFIFO(info.st_mode));
    SHOW(readlink("/proc/self/fd/4", text, 5));
    SHOW(ioctl(3, FIONBIO, &(int){1}) + read(3, text, 9));
    SHOW(read(3, text, 9));
    int counter = eventfd(2, 0), set = epoll_create1(EPOLL_CLOEXEC);
    struct epoll_event event = {EPOLLIN, {.u64 = 1L << 40}};
    SHOW(epoll_ctl(set, EPOLL_CTL_ADD, open(".", O_RDONLY), &event));
    SHOW(epoll_wait(set, &event, 0, 1));
    SHOW(epoll_wait(set, &event, 1, 1) + epoll_ctl(set, EPOLL_CTL_ADD, counter, &event));
    SHOW(epoll_wait(set, &event, 1, -1) + event.data.u64);
    SHOW(epoll_ctl(set, EPOLL_CTL_DEL, counter, NULL));
    struct pollfd polled[] = {{3, POLLIN}, {4, POLLOUT | POLLWRNORM}, {-1, POLLIN}, {99, POLLIN}};
    SHOW(poll(polled, 4, 0) + 10 * polled[1].revents + 10000 * polled[3].revents);
    SHOW(ppoll(polled, 1, &MOMENT, NULL));
    fd_set readable = {0}, writable = {0};
    FD_SET(3, &readable), FD_SET(4, &writable);
    SHOW(select(5, &readable, &writable, NULL, NULL) + FD_ISSET(3, &readable));
    struct timeval limit = {0, 1000};
    SHOW(syscall(SYS_select, 0, NULL, NULL, NULL, &limit) + limit.tv_usec);
    static char large[300000];
    pipe(ends);
    pid_t child = IN_CHILD(close(ends[0]), _exit(write(ends[1], large, sizeof large) != sizeof large));
    close(ends[1]);
    long total = 0;
    for (long count; (count = read(ends[0], large, sizeof large)) > 0;) total += count;
    SHOW(total + ending(child));
}

static int lock(int file, int command, int kind, int start, int length) {
    return fcntl(file, command, &(struct flock){kind, SEEK_SET, start, length});
}

static void locks(void) {
    int file = open("a", O_RDWR | O_CREAT, 0666), other = open("a", O_RDONLY);
    SHOW(lock(file, F_SETLK, F_WRLCK, 0, 30) + lock(file, F_SETLK, F_UNLCK, 10, 10));
    SHOW(lock(other, F_SETLK, F_WRLCK, 0, 1));
    SHOW(lock(file, F_SETLK, F_WRLCK, -1, 1));
    ending(IN_CHILD({
        struct flock found = {F_RDLCK, SEEK_END, 15, 0}, free = {F_RDLCK, SEEK_CUR, 12, 2};
        SHOW(fcntl(file, F_GETLK, &found) + found.l_start + 100 * found.l_len + (found.l_pid == getppid()));
        SHOW(fcntl(file, F_GETLK, &free) + free.l_type);
        SHOW(lock(file, F_SETLK, F_RDLCK, 5, 1));
        SHOW(lock(file, F_SETLK, F_WRLCK, 10, 10));
    }));
    pid_t child = IN_CHILD(_exit(lock(file, F_SETLKW, F_WRLCK, 0, 0)));
    SHOW(nanosleep(&MOMENT, NULL) + waitpid(child, NULL, WNOHANG));
    SHOW(close(dup(other)) + ending(child));
    SHOW(lock(other, F_OFD_SETLK, F_RDLCK, 0, 0));
    SHOW(lock(file, F_OFD_SETLK, F_WRLCK, 0, 0));
    SHOW(flock(other, LOCK_EX));
    SHOW(flock(file, LOCK_SH | LOCK_NB));
    SHOW(flock(other, LOCK_SH) + flock(file, LOCK_SH) + flock(file, LOCK_UN));
    SHOW(close(other) + flock(file, LOCK_EX | LOCK_NB) + lock(file, F_OFD_SETLK, F_WRLCK, 0, 0));
    SHOW(flock(file, 0));
}

static void memory(void) {
    write_file("a", "hello", 0666);
    int file = open("a", O_RDWR), reader = open("a", O_RDONLY), unnamed = memfd_create("m", MFD_CLOEXEC);
    char *shared = mmap(NULL, 5, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    char *private = mmap(NULL, 5, PROT_READ | PROT_WRITE, MAP_PRIVATE, reader, 0);
    SHOW(mmap(NULL, 5, PROT_WRITE, MAP_SHARED, reader, 0));
    private[0] = 'c', shared[0] = 'j';
    SHOW(pwrite(file, "y", 1, 4) + msync(shared, 5, MS_SYNC) + read(reader, text, 5));
    printf("%s %s %c\n", text, shared, private[0]);
    SHOW(ftruncate(unnamed, 4096) + fcntl(unnamed, F_GETFD));
    sem_t *semaphore = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    sem_init(semaphore, 1, 0);
    pid_t child = IN_CHILD(nanosleep(&MOMENT, NULL), sem_post(semaphore));
    SHOW(sem_wait(semaphore) + ending(child));
    SHOW(mincore(semaphore, 4096, (void *)text) + (text[0] & 1));
    SHOW(madvise(semaphore, 4096, MADV_WILLNEED));
    SHOW(madvise(semaphore, 4096, 9999));
    SHOW(munmap(semaphore, 4096) + mincore(semaphore, 4096, (void *)text));
    char *heap = sbrk(1 << 20);
    heap[1 << 19] = 1;
    SHOW(brk(heap) + brk(heap + (1 << 20)) + heap[1 << 19]);
}

static volatile sig_atomic_t seen;
static sigjmp_buf escape;
static void count(int signal) { seen += signal > 0; }
static void note_value(int signal, siginfo_t *about, void *context) { seen = about->si_value.sival_int; }
static void jump(int signal) { siglongjmp(escape, signal); }
static int handle(int signal, void *handler, int flags) {
    return sigaction(signal, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
}
static void alarm_soon(void) { setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL); }

static void signals(void) {
    sigset_t user, none, now;
    sigemptyset(&user), sigemptyset(&none), sigaddset(&user, SIGUSR1);
    SHOW(handle(SIGKILL, count, 0));
    SHOW(kill(getpid(), 99));
    SHOW(syscall(SYS_rt_sigprocmask, 9, &user, NULL, 8));
    SHOW(handle(SIGUSR1, count, 0) + raise(SIGUSR1) + raise(SIGWINCH) + seen);
    SHOW(sigprocmask(SIG_BLOCK, &user, NULL) + raise(SIGUSR1) + kill(getpid(), SIGUSR1));
    SHOW(seen + sigpending(&now) + sigismember(&now, SIGUSR1));
    SHOW(sigwaitinfo(&user, NULL));
    SHOW(ppoll(NULL, 0, NULL, &none));
    SHOW(seen + sigprocmask(SIG_BLOCK, NULL, &now) + sigismember(&now, SIGUSR1));
    SHOW(sigtimedwait(&user, NULL, &MOMENT));
    SHOW(ppoll(NULL, 0, &MOMENT, &none) + sigprocmask(SIG_BLOCK, NULL, &now) + sigismember(&now, SIGUSR1));
    pid_t child = IN_CHILD(kill(getppid(), SIGUSR1));
    SHOW(sigsuspend(&none));
    SHOW(ending(child) + sigprocmask(SIG_UNBLOCK, &user, NULL) + seen);

    int ends[2];
    pipe(ends), handle(SIGALRM, count, 0), alarm_soon();
    SHOW(read(ends[0], text, 1));
    SHOW(pause());
    handle(SIGALRM, count, SA_RESTART);
    struct timespec left;
    SHOW(nanosleep(&(struct timespec){1000, 0}, &left));
    SHOW(left.tv_sec > 900);
    child = IN_CHILD(usleep(30000), write(ends[1], "x", 1));
    SHOW(read(ends[0], text, 1) + ending(child));
    SHOW(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL) + alarm(1000));
    SHOW(alarm(0) > 900);

    close(ends[0]);
    SHOW(ending(IN_CHILD(write(ends[1], "x", 1))));
    SHOW(handle(SIGPIPE, SIG_IGN, 0) + write(ends[1], "x", 1));
    SHOW(ending(IN_CHILD(handle(SIGTERM, count, SA_RESETHAND), raise(SIGTERM), SHOW(1), raise(SIGTERM))));
    SHOW(ending(IN_CHILD(abort())));
    SHOW(ending(IN_CHILD(*(volatile int *)8 = 1)));
    SHOW(ending(IN_CHILD(handle(SIGUSR2, count, SA_ONSTACK), sigaltstack(&(stack_t){(void *)4096, 0, 1 << 15}, NULL), raise(SIGUSR2))));
    handle(SIGSEGV, jump, 0);
    int caught = sigsetjmp(escape, 1);
    if (!caught) *(volatile int *)8 = 1;
    SHOW(caught);
}

static void timers(void) {
    struct timespec before, after;
    clock_gettime(CLOCK_REALTIME, &before);
    before.tv_nsec = 0;
    SHOW(clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &before, NULL));
    SHOW(nanosleep(&(struct timespec){-1, 0}, NULL));
    SHOW(time(NULL) - before.tv_sec < 60);
    struct timeval day;
    SHOW(gettimeofday(&day, NULL) + (day.tv_sec - before.tv_sec < 60));
    SHOW(clock_getres(CLOCK_MONOTONIC, &after) + clock_gettime(CLOCK_THREAD_CPUTIME_ID, &after));
    int file = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    unsigned long expirations;
    struct itimerspec setting = {MOMENT, MOMENT};
    SHOW(timerfd_settime(file, 0, &setting, NULL) + usleep(5000));
    SHOW(read(file, &expirations, 8) + (expirations >= 4));
    SHOW(timerfd_gettime(file, &setting) + setting.it_interval.tv_nsec);
    SHOW(timerfd_settime(file, TFD_TIMER_ABSTIME, &(struct itimerspec){{0}, {0, 1}}, NULL) + read(file, &expirations, 8) + expirations);
    SHOW(timerfd_gettime(eventfd(0, 0), &setting));
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1, .sigev_value = {42}};
    SHOW(handle(SIGUSR1, note_value, SA_SIGINFO) + timer_create(CLOCK_REALTIME, &event, &timer));
    SHOW(timer_settime(timer, 0, &(struct itimerspec){MOMENT, MOMENT}, NULL));
    while (!seen) sched_yield();
    SHOW(seen + timer_gettime(timer, &setting) + timer_delete(timer));
    SHOW(timer_delete(timer));
}

static pthread_mutex_t mutex;
static int shared_count, word, other_word;
static void *add(void *unused) {
    for (int i = 0; i < 20; i++) {
        pthread_mutex_lock(&mutex);
        int before = shared_count;
        usleep(10);
        shared_count = before + 1;
        pthread_mutex_unlock(&mutex);
    }
    return (void *)7;
}
static long futex(int *at, int operation, int value, const void *time, int third) {
    return syscall(SYS_futex, at, operation | FUTEX_PRIVATE_FLAG, value, time, &other_word, third);
}
static void *wait_on_word(void *unused) { return (void *)futex(&word, FUTEX_WAIT, 0, NULL, 0); }
static void *outlive_main(void *unused) { usleep(1000), exit(3); }
static void *replace(void *unused) { execlp("sh", "sh", "-c", "exit 4", NULL), abort(); }

static void threads(void) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
    pthread_mutex_init(&mutex, &attributes);
    pthread_t first, second;
    void *result;
    pthread_create(&first, NULL, add, NULL), pthread_create(&second, NULL, add, NULL);
    SHOW(pthread_join(first, NULL) + pthread_join(second, &result) + (long)result + shared_count);
    SHOW(futex(&word, FUTEX_WAIT, 1, NULL, 0));
    SHOW(futex(&word, FUTEX_WAIT, 0, &MOMENT, 0));
    SHOW(futex(&word, FUTEX_WAIT_BITSET, 0, &MOMENT, 1));
    SHOW(futex(&word, FUTEX_CMP_REQUEUE, 0, NULL, 1));
    SHOW(futex(&word, FUTEX_UNLOCK_PI, 0, NULL, 0));
    SHOW(futex(&(int){gettid()}, FUTEX_LOCK_PI, 0, NULL, 0));
    pthread_create(&first, NULL, wait_on_word, NULL);
    while (futex(&word, FUTEX_CMP_REQUEUE, 0, (void *)1, 0) == 0) usleep(100);
    SHOW(futex(&word, FUTEX_WAKE, 1, NULL, 0) + 10 * futex(&other_word, FUTEX_WAKE_BITSET, 1, NULL, 1));
    SHOW(pthread_join(first, &result) + (long)result);
    pthread_attr_t own;
    size_t size;
    SHOW(pthread_getattr_np(pthread_self(), &own) + pthread_attr_getstack(&own, &result, &size));
    SHOW((char *)&size > (char *)result && (char *)&size < (char *)result + size);
    SHOW(ending(IN_CHILD(pthread_create(&first, NULL, outlive_main, NULL), syscall(SYS_exit, 0))));
    SHOW(ending(IN_CHILD(pthread_create(&first, NULL, replace, NULL), pause())));
    SHOW(ending(IN_CHILD(syscall(SYS_exit, 5))));
    SHOW(syscall(SYS_tkill, gettid(), 0));
    SHOW(syscall(SYS_tgkill, getpid(), 4194000, 0));
}

static void processes(void) {
    char *none[] = {NULL};
    write_file("script", "#! /bin/sh -e\necho $0 $1 $NAME; exit 2\n", 0777);
    write_file("text", "plain text that is long enough to be taken for the header of an ELF file", 0777);
    write_file("endless", "#!./endless\n", 0777);
    write_file("locked", "#!/bin/sh\n", 0666);
    pid_t child;
    SHOW(posix_spawn(&child, "./script", NULL, NULL, (char *[]){"x", "word", NULL}, (char *[]){"NAME=value", NULL}) ?: ending(child));
    SHOW(execve("./text", none, none));
    SHOW(execve("./endless", none, none));
    SHOW(execve("./locked", none, none));
    SHOW(execve(".", none, none));
    SHOW(execve("./missing", none, none));
    SHOW(system("cp /bin/echo echo && ./echo copied | tr a-z A-Z"));
    SHOW(wait(NULL));
    child = IN_CHILD(setpgid(0, 0), pause());
    siginfo_t about;
    SHOW(setpgid(child, child) + (getpgid(child) == child) + (getsid(child) == getsid(0)));
    SHOW(waitid(P_PGID, child, &about, WEXITED | WNOHANG) + about.si_pid);
    SHOW(kill(-child, SIGKILL) + waitid(P_PID, child, &about, WEXITED | WNOWAIT) + about.si_status);
    SHOW(waitid(P_ALL, 0, &about, WEXITED) + about.si_code);
    SHOW(kill(child, 0));
    SHOW(getpgid(child));
    SHOW(ending(IN_CHILD(_exit(setsid() != getpgrp()))));
    int ends[2];
    pipe(ends);
    ending(IN_CHILD({
        IN_CHILD(prctl(PR_SET_PDEATHSIG, SIGTERM), write(ends[1], "x", 1), pause());
        read(ends[0], text, 1);
    }));
    SHOW(close(ends[1]) + read(ends[0], text, 1));
    handle(SIGCHLD, SIG_IGN, 0), IN_CHILD();
    SHOW(wait(NULL));
}

static void sockets(void) {
    struct sockaddr_un name = {AF_UNIX, "socket"};
    int listener = socket(AF_UNIX, SOCK_STREAM, 0), client = socket(AF_UNIX, SOCK_STREAM, 0), pair[2];
    SHOW(connect(client, (void *)&name, sizeof name));
    SHOW(bind(listener, (void *)&name, sizeof name) + listen(listener, 1));
    SHOW(bind(client, (void *)&name, sizeof name));
    SHOW(open("socket", O_RDONLY));
    SHOW(connect(client, (void *)&name, sizeof name));
    int server = accept(listener, NULL, NULL);
    struct msghdr message = {.msg_iov = &(struct iovec){"abcd", 4}, .msg_iovlen = 1};
    SHOW(sendmsg(client, &message, 0) + recv(server, text, 2, MSG_PEEK));
    pid_t child = IN_CHILD(usleep(1000), send(client, "ef", 2, 0));
    message.msg_iov = &(struct iovec){text, 6};
    SHOW(recvmsg(server, &message, MSG_WAITALL) + ending(child));
    SHOW(recv(server, text, 1, MSG_DONTWAIT));
    SHOW(setsockopt(server, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 1000}, 16) + recv(server, text, 1, 0));
    SHOW(shutdown(client, SHUT_WR) + send(client, "x", 1, MSG_NOSIGNAL));
    SHOW(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair) + sendmmsg(pair[0], &(struct mmsghdr){message}, 1, 0));
    SHOW(recv(pair[1], text, 99, 0) + fstat(pair[1], &info) + S_ISSOCK(info.st_mode));
    SHOW(send(eventfd(0, 0), "x", 1, 0));

    struct addrinfo *found;
    SHOW(getaddrinfo("localhost", "0", &(struct addrinfo){.ai_family = AF_INET}, &found));
    struct sockaddr_in address, peer;
    socklen_t size = sizeof address;
    listener = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
    SHOW(bind(listener, found->ai_addr, found->ai_addrlen) + getsockname(listener, (void *)&address, &size));
    SHOW(connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&address, size));
    SHOW(listen(listener, 1) + connect(client, (void *)&address, size));
    server = accept4(listener, (void *)&peer, &size, SOCK_NONBLOCK);
    SHOW(getpeername(client, (void *)&peer, &size) + (peer.sin_port == address.sin_port));
    SHOW(read(server, text, 1));
    int kind;
    SHOW(getsockopt(server, SOL_SOCKET, SO_TYPE, &kind, &size) + kind + size);
}

static void machine(void) {
    struct rlimit limit = {10, 20};
    struct utsname system;
    cpu_set_t processors;
    uid_t ids[3];
    SHOW(uname(&system) + strcmp(system.machine, "x86_64"));
    SHOW(sysinfo(&(struct sysinfo){0}) + getrusage(RUSAGE_SELF, &(struct rusage){0}) + (times(&(struct tms){0}) > 0));
    SHOW(getrandom(text, 100, 0) + sched_getaffinity(0, sizeof processors, &processors));
    SHOW(sched_getcpu() >= 0 && get_nprocs() > 0);
    SHOW(setrlimit(RLIMIT_MSGQUEUE, &limit) + getrlimit(RLIMIT_MSGQUEUE, &limit) + limit.rlim_max);
    SHOW(setrlimit(RLIMIT_MSGQUEUE, &(struct rlimit){2, 1}));
    SHOW(getresuid(ids, ids + 1, ids + 2) + (ids[0] == getuid()) + getresgid(ids, ids + 1, ids + 2));
    SHOW(setuid(geteuid()) + setresgid(-1, getegid(), -1));
    SHOW(prctl(PR_SET_NAME, "name") + prctl(PR_GET_NAME, text) + prctl(PR_GET_DUMPABLE));
    puts(strrchr(realpath("/proc/self/exe", text), '/'));
    SHOW(stat("/proc/self/exe", &info) + S_ISREG(info.st_mode) + access("/proc/self/cwd/.", F_OK));
    memset(text, 0, sizeof text);
    read(open("/proc/self/cmdline", O_RDONLY), text, 999), puts(strchr(text, 0) + 1);
    SHOW(read(open("/proc/self/stat", O_RDONLY), text, 999) > 0 && atoi(text) == getpid());
    SHOW(read(open("/proc/self/statm", O_RDONLY), text, 999) > 0);
    write_file("gone", "still here", 0666);
    sprintf(text, "/proc/self/fd/%d", open("gone", O_RDONLY));
    SHOW(unlink("gone") + read(open(text, O_RDONLY), text, 99));
}

// Other forms of the calls above, which runtimes with a C library of their own make.
static void other_forms(void) {
    int ends[2], file = syscall(SYS_open, "a", O_RDWR | O_CREAT, 0600);
    struct iovec parts[] = {{text, 2}, {text + 2, 3}};
    struct rlimit limit = {10, 20};
    struct itimerval timer;
    strcpy(text, "hello");
    SHOW(pwritev(file, parts, 2, 3) + preadv(file, parts, 2, 4)), puts(text);
    SHOW(syscall(SYS_pipe, ends) + write(ends[1], "abc", 3) + readv(ends[0], parts, 2)), puts(text);
    SHOW(syscall(SYS_ppoll, &(struct pollfd){ends[0], POLLIN}, 1, &(struct timespec){0, 1000}, NULL, 8));
    SHOW(syscall(SYS_epoll_create, 1) > 0);
    SHOW(symlinkat("a", AT_FDCWD, "b") + linkat(AT_FDCWD, "a", AT_FDCWD, "c", 0));
    SHOW(syscall(SYS_renameat, AT_FDCWD, "c", AT_FDCWD, "d") + stat("b", &info) + info.st_nlink);
    SHOW(syscall(SYS_faccessat, AT_FDCWD, "c", R_OK));
    SHOW(syscall(SYS_faccessat, AT_FDCWD, "d", X_OK));
    SHOW(fchownat(AT_FDCWD, "d", -1, getegid(), 0));
    SHOW(getitimer(ITIMER_REAL, &timer) + timer.it_value.tv_sec);
    SHOW(syscall(SYS_setrlimit, RLIMIT_MSGQUEUE, &limit) + syscall(SYS_getrlimit, RLIMIT_MSGQUEUE, &limit) + limit.rlim_cur);
    SHOW(setgid(getegid()) + setresuid(-1, geteuid(), -1));
    pid_t child = syscall(SYS_fork);
    if (!child) _exit(setsid() == getsid(0));
    SHOW(ending(child));
}

#define GROUP(name) if (!strcmp(arguments[1], #name)) return name(), 0
int main(int count, char **arguments) {
    setbuf(stdout, NULL);
    GROUP(files); GROUP(directories); GROUP(watches); GROUP(descriptors); GROUP(locks); GROUP(memory);
    GROUP(signals); GROUP(timers); GROUP(threads); GROUP(processes); GROUP(sockets); GROUP(machine);
    GROUP(other_forms);
    return 1;
}
