//! Every system call that is modelled.

use libc::{AT_FDCWD, AT_REMOVEDIR, AT_SYMLINK_NOFOLLOW, EINVAL, ENOSYS, O_CLOEXEC};
use rustix::process as ids;
use sim_net::process::ExitStatus;
use sim_posix::File;
use syscalls::Sysno::*;

use super::paths::At;
use super::time::Unit::{Micros, Nanos};
use super::{Caller, done, has};
use crate::linux::files::Watcher;
use crate::linux::{MILLISECOND, Outcome, unsupported};

const NO_FOLLOW: u64 = AT_SYMLINK_NOFOLLOW as u64;

/// A path that is relative to the working directory.
fn here(path: u64) -> At {
    At(AT_FDCWD as u64, path)
}

impl Caller<'_> {
    pub(super) fn answer(&mut self) -> Outcome {
        let [a, b, c, d, e, f] = self.call.arguments;
        match self.call.name {
            read => self.read(a, &[[b, c]], 0, None),
            pread64 => self.read(a, &[[b, c]], 0, Some(d)),
            readv => self.read(a, &self.memory.array(b, c)?, 0, None),
            preadv => self.read(a, &self.memory.array(b, c)?, 0, Some(d)),
            write => self.write(a, &[[b, c]], 0, None),
            pwrite64 => self.write(a, &[[b, c]], 0, Some(d)),
            writev => self.write(a, &self.memory.array(b, c)?, 0, None),
            pwritev => self.write(a, &self.memory.array(b, c)?, 0, Some(d)),
            lseek => self.seek(a, b as i64, c as i32),

            close => self.close(a as i32),
            close_range => self.close_range(a as u32..=b as u32, c),
            dup => self.duplicate(a, 0, false),
            dup2 if a as i32 == b as i32 => self.file(a).map(|_| (b as i32).into()),
            dup2 => self.duplicate_onto(a, b as i32, 0),
            dup3 => self.duplicate_onto(a, b as i32, c),
            fcntl => self.control(a, b as i32, c),
            ioctl => self.control_device(a, b as u32, c),
            flock => self.lock_whole_file(a, b as i32),
            pipe => self.install_pair(File::pipe(), a, 0),
            pipe2 => self.install_pair(File::pipe(), a, b),
            eventfd2 => {
                Ok(self.install(File::counter((a as u32).into(), has(b, libc::EFD_SEMAPHORE)), b))
            }

            epoll_create => Ok(self.install(File::epoll(), 0)),
            epoll_create1 => Ok(self.install(File::epoll(), a & O_CLOEXEC as u64)),
            epoll_ctl => self.epoll_control(a, b as i32, c, d),
            epoll_wait => self.epoll_wait(a, b, c as i32, milliseconds(d), 0),
            epoll_pwait => self.epoll_wait(a, b, c as i32, milliseconds(d), e),
            epoll_pwait2 => self.epoll_wait(a, b, c as i32, self.duration(d, Nanos)?, e),
            poll => self.poll(a, b, milliseconds(c), 0),
            ppoll => self.poll(a, b, self.duration(c, Nanos)?, d),
            select => self.select(a as i32, [b, c, d], e, Micros, 0),
            pselect6 => self.select(
                a as i32,
                [b, c, d],
                e,
                Nanos,
                self.memory.get_optional(f)?.unwrap_or(0),
            ),

            socket => self.socket(a as i32, b, c as i32),
            socketpair => self.install_pair(File::socket_pair(b as i32)?, d, b),
            bind => self.bind(a, b, c),
            listen => self.machine.stage.need_run().and_then(|()| done(self.file(a)?.listen())),
            accept => self.accept(a, b, c, 0),
            accept4 => self.accept(a, b, c, d),
            connect => self.connect(a, b, c),
            shutdown => done(self.file(a)?.shutdown(b as i32)),
            getsockname => {
                self.file(a).and_then(|it| self.put_sized(b, c, &it.local_address()?.to_bytes()))
            }
            getpeername => {
                self.file(a).and_then(|it| self.put_sized(b, c, &it.peer_address()?.to_bytes()))
            }
            getsockopt => self.get_option(a, b as i32, c as i32, d, e),
            setsockopt => self.set_option(a, b as i32, c as i32, d, e),
            sendto => self.send_to(a, &[[b, c]], d, e, f),
            sendmsg => self.send_message(a, b, c),
            sendmmsg => self.send_messages(a, b, c, d),
            recvfrom => self.receive_from(a, &[[b, c]], d, e, f),
            recvmsg => self.receive_message(a, b, c),

            open => self.open(here(a), b, c),
            openat => self.open(At(a, b), c, d),
            creat => self.open(here(a), (libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC) as u64, b),
            memfd_create => self.memory_file(b),
            getdents64 => self.list(a, b, c as u32),
            getcwd => self.working_directory(a, b),
            chdir => self.existing(here(a), 0).and_then(|id| self.change_directory(id)),
            fchdir => self.open_file(a, libc::ENOTDIR).and_then(|it| self.change_directory(it.id)),
            mkdir => self.make_directory(here(a), b),
            mkdirat => self.make_directory(At(a, b), c),
            symlink => self.make_link(a, here(b)),
            symlinkat => self.make_link(a, At(b, c)),
            readlink => self.read_link(here(a), b, c),
            readlinkat => self.read_link(At(a, b), c, d),
            link => self.link(here(a), here(b), 0),
            linkat => self.link(At(a, b), At(c, d), e),
            unlink => self.remove(here(a), false),
            rmdir => self.remove(here(a), true),
            unlinkat => self.remove(At(a, b), has(c, AT_REMOVEDIR)),
            rename => self.rename(here(a), here(b), 0),
            renameat => self.rename(At(a, b), At(c, d), 0),
            renameat2 => self.rename(At(a, b), At(c, d), e as u32),
            umask => Ok(std::mem::replace(&mut self.process().umask, a as u32 & 0o777).into()),

            stat => self.stat(here(a), b, 0),
            lstat => self.stat(here(a), b, NO_FOLLOW),
            fstat => self.stat(At(a, 0), b, 0),
            newfstatat => self.stat(At(a, b), c, d),
            statx => self.statx(At(a, b), c, e),
            statfs => self.existing(here(a), 0).and_then(|_| self.file_system(b)),
            fstatfs => self.file(a).and_then(|_| self.file_system(b)),
            access => self.access(here(a), b, 0),
            faccessat => self.access(At(a, b), c, 0),
            faccessat2 => self.access(At(a, b), c, d),
            chmod => self.change_mode(here(a), b),
            fchmod => self.change_mode(At(a, 0), b),
            fchmodat | fchmodat2 => self.change_mode(At(a, b), c),
            chown => self.change_owner(here(a), [b, c], 0),
            lchown => self.change_owner(here(a), [b, c], NO_FOLLOW),
            fchown => self.change_owner(At(a, 0), [b, c], 0),
            fchownat => self.change_owner(At(a, b), [c, d], e),
            utimensat => self.change_time(At(a, b), c, d),
            truncate => self.existing(here(a), 0).and_then(|id| self.truncate(id, b)),
            ftruncate => self.writable(a).and_then(|id| self.truncate(id, b)),
            fallocate => self.allocate(a, b, c.saturating_add(d)),
            fsync | fdatasync | syncfs => {
                self.open_file(a, EINVAL).and_then(|_| done(self.offer_delay()))
            }
            sync | fadvise64 | readahead | msync => Ok(0),
            inotify_init => Ok(self.install(File::device(Watcher::default()), 0)),
            inotify_init1 => Ok(self.install(File::device(Watcher::default()), a)),
            inotify_add_watch => self.watch(a, here(b), c as u32),
            inotify_rm_watch => {
                done(self.watcher(a)?.remove(&self.machine.layer.borrow(), b as i32))
            }

            mmap => self.map(),
            brk => self.move_break(a),
            madvise => self.advise(c as i32),
            mincore => self.residency(a, b, c),
            mlock | munlock | mlockall | munlockall => Ok(0),
            // Only one thread runs at a time, so every barrier has been passed.
            membarrier => Ok(if a as i32 == libc::MEMBARRIER_CMD_QUERY { 0x7f } else { 0 }),
            futex => self.futex(),

            clone => self.spawn(a, b, c, d, e),
            fork => self.spawn(libc::SIGCHLD as u64, 0, 0, 0, 0),
            vfork => {
                self.spawn((libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD) as u64, 0, 0, 0, 0)
            }
            execve => self.exec(a, b, c),
            exit => self.exit_thread(a),
            exit_group => {
                done(self.machine.end_process(self.pid, ExitStatus::Code(a as i32 & 0xff)))
            }
            wait4 => self.wait_for_child(a as i32, b, c, d),
            waitid => self.wait_for_id(a as u32, b as i32, c, d),
            set_tid_address => {
                self.machine.thread(self.tid).exit_futex = a;
                Ok(self.tid.into())
            }
            // glibc registers a list in every thread, whether or not it has robust mutexes.
            set_robust_list => Ok(0),
            getpid => Ok(self.pid.into()),
            gettid => Ok(self.tid.into()),
            getppid => Ok(self.process().parent.into()),
            getpgrp => Ok(self.process().group.into()),
            getpgid => Ok(self.named_process(a)?.group.into()),
            getsid => Ok(self.named_process(a)?.session.into()),
            setpgid => self.set_group(a, b as i32),
            setsid => self.start_session(),

            rt_sigaction => self.set_action(a as i32, b, c),
            rt_sigprocmask => self.set_mask(a as i32, b, c),
            rt_sigpending => self.pending_signals(a),
            rt_sigsuspend => self.wait_with_mask(a).and_then(|()| self.wait(Ok(0))),
            pause => self.wait(Ok(0)),
            rt_sigtimedwait => self.wait_for_signal(a, b, c),
            kill => self.kill(a as i32, b as i32),
            tkill => self.kill_thread(a as i32, b as i32),
            tgkill => self.kill_thread(b as i32, c as i32),

            clock_gettime => done(self.put_time(b, self.read_clock(a as i32), Nanos)),
            clock_getres => done(self.put_time(b, 1, Nanos)),
            gettimeofday => self.time_of_day(a, b),
            time => self.seconds(a),
            nanosleep => self.sleep(libc::CLOCK_MONOTONIC, 0, a, b),
            clock_nanosleep => self.sleep(a as i32, b, c, d),
            sched_yield => Ok(0),
            alarm => self.alarm(a as u32),
            getitimer => self.interval_timer(a as i32, 0, b),
            setitimer => self.interval_timer(a as i32, b, c),
            timer_create => self.create_timer(a as i32, b, c),
            timer_gettime => self.timer_of_id(a).and_then(|it| self.set_timer(it, 0, 0, b, Nanos)),
            timer_settime => self.timer_of_id(a).and_then(|it| self.set_timer(it, b, c, d, Nanos)),
            timer_delete => {
                self.timer_of_id(a).map(|it| drop(self.machine.clock.timers.remove(it))).and(Ok(0))
            }
            timerfd_create => self.create_timer_file(a as i32, b),
            timerfd_gettime => self.set_timer_file(a, 0, 0, b),
            timerfd_settime => self.set_timer_file(a, b, c, d),

            getrandom => self.random(a, b),
            uname => self.describe_system(a),
            sysinfo => self.describe_memory(a),
            getrusage => self.usage(b),
            times => self.ticks(a),
            getrlimit => self.limit(a as u32, 0, b),
            setrlimit => self.limit(a as u32, b, 0),
            prlimit64 => self.limit(b as u32, c, d),
            prctl => self.control_process(a as i32, b),
            getcpu => {
                done(self.memory.put_optional(a, 0_u32).and(self.memory.put_optional(b, 0_u32)))
            }
            sched_getaffinity => done(self.memory.put(c, 0b11_u64)).and(Ok(8)),
            sched_getparam => done(self.memory.put(b, 0_u32)),
            getpriority => Ok(20),
            sched_getscheduler | sched_get_priority_min | sched_get_priority_max => Ok(0),
            // The seed decides who runs.
            sched_setaffinity | sched_setscheduler | sched_setparam | setpriority => Ok(0),
            getuid => Ok(ids::getuid().as_raw().into()),
            geteuid => Ok(ids::geteuid().as_raw().into()),
            getgid => Ok(ids::getgid().as_raw().into()),
            getegid => Ok(ids::getegid().as_raw().into()),
            getresuid => self.put_ids([a, b, c], ids::geteuid().as_raw()),
            getresgid => self.put_ids([a, b, c], ids::getegid().as_raw()),
            getgroups => Ok(0),
            setuid => self.keep_id(&[a], ids::geteuid().as_raw()),
            setgid => self.keep_id(&[a], ids::getegid().as_raw()),
            setresuid => self.keep_id(&[a, b, c], ids::geteuid().as_raw()),
            setresgid => self.keep_id(&[a, b, c], ids::getegid().as_raw()),
            capget => done(self.memory.put_optional(b, [0_u32; 6])),

            // Not every kernel or file system has these, so programs fall back on others.
            name @ (pidfd_open | openat2 | copy_file_range | preadv2 | pwritev2 | pkey_alloc
            | get_mempolicy) => self.refuse(name.name(), ENOSYS),
            name @ (sendfile | splice) => self.refuse(name.name(), EINVAL),
            getxattr | lgetxattr | fgetxattr | listxattr | llistxattr | flistxattr | setxattr
            | lsetxattr | fsetxattr => self.refuse("extended attributes", libc::EOPNOTSUPP),
            name => unsupported(format!("it makes the system call {name}, which is not modelled")),
        }
    }
}

/// A timeout in milliseconds as nanoseconds. A negative one is none.
fn milliseconds(argument: u64) -> Option<u64> {
    u64::try_from(argument as i32).ok().map(|count| count * MILLISECOND)
}
