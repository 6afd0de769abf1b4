//! Runs one guest process from start to exit, answering its shim's requests from the simulation.

mod children;
mod clues;
mod handles;
mod network;
mod outside;
mod pace;
mod processes;
mod repeat;
mod suite;
mod timers;

use std::cell::RefCell;
use std::future::{pending, poll_fn};
use std::ops::RangeInclusive;
use std::os::unix::process::ExitStatusExt;
use std::pin::Pin;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use futures::AsyncWriteExt;
use sim_core::choice::Kind;
use sim_core::{Finding, Node, Rng, ext, time, yield_now};
use sim_net::process::{ExitStatus, Process, Signals, scratch};
use sim_net::{Stream, wall_clock};

use self::clues::Clues;
use self::handles::{Handles, Resource};
use self::pace::Pace;
use self::timers::Timers;
use crate::launch::{Language, Launch};
use crate::protocol::{self, Event, Reply, Request, Start, Time};
use crate::real::{Broken, RealProcess, Scratch};
use crate::suite::Link;
use crate::{Guest, self_test};

/// A thread or an event source other than the one that has waited longest runs first.
static ORDER: Kind = Kind::timing("overtake");
/// An asynchronous file operation is delayed, so that concurrent work can overtake it.
static SLOW_FILE: Kind = Kind::timing("slow-file");
const FILE_DELAYS: RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_millis(20);

struct Session {
    guest: Guest,
    launch: Launch,
    scratch: Scratch,
    real: Rc<RefCell<RealProcess>>,
    handles: Handles,
    timers: Timers,
    clues: Rc<Clues>,
    pace: Pace,
    log: Rc<Stream>,
    signals: Signals,
}

pub(crate) async fn run(guest: Guest, process: Process) -> ExitStatus {
    let ended = async { Session::start(guest, process)?.serve().await };
    match ended.await {
        Ok(status) => status,
        Err(problem) => give_up(&problem).await,
    }
}

/// Ends the run, because the current node cannot be simulated.
async fn give_up(problem: &str) -> ExitStatus {
    let name = Node::current().name();
    Finding::unsupported(format!("{name} cannot be simulated: {problem}")).with_party(name).fail();
    pending().await
}

fn status_of(real: std::process::ExitStatus) -> ExitStatus {
    real.code().map_or(ExitStatus::Signal(real.signal().unwrap_or_default()), ExitStatus::Code)
}

impl Session {
    fn start(guest: Guest, process: Process) -> Result<Self, String> {
        let failed = |error| format!("its process did not start: {error}");
        let scratch = Scratch::new(scratch().map_err(failed)?);
        let launch = guest.launch_for(&process, &scratch).map_err(|error| error.to_string())?;
        let epoch = wall_clock::start().as_micros().try_into().unwrap_or(u64::MAX);
        let told = launch.clone().with_shim_variable("SIM_GUEST_EPOCH", epoch);
        let real = guest.pool.start(&told, process.id, guest.options, &scratch);
        let mut real = real.map_err(failed)?;
        repeat::advise(launch.language);
        let node = Node::current();
        real.send(&Start {
            version: protocol::VERSION,
            now: Time::now(),
            epoch,
            seed: fresh_seed("guest"),
            pid: process.id,
            host: node.name().to_string(),
            env: [("TMPDIR", scratch.fixed().to_owned())].into(),
        });
        let real = Rc::new(RefCell::new(real));
        let counted = Rc::downgrade(&real);
        sim_net::process::count_descriptors_with(move || counted.upgrade()?.borrow().descriptors());
        let doomed = Rc::downgrade(&real);
        ext::on_crash(move |crashed| {
            if let Some(real) = doomed.upgrade().filter(|_| crashed == node) {
                real.borrow_mut().end();
            }
        });
        let Process { stdin, stdout, stderr, signals, .. } = process;
        let (stdout, log) = (Rc::new(stdout), Rc::new(stderr));
        let stderr = if guest.options.merges_output { &stdout } else { &log };
        let mut handles = Handles::default();
        handles.insert(0, Resource::Stream(Rc::new(stdin)));
        handles.insert(2, Resource::Sink(Rc::clone(stderr)));
        handles.insert(1, Resource::Sink(stdout));
        signals.catch();
        let clues = Clues::new(launch.folder.clone(), guest.options.longest_stall.is_some());
        let (timers, pace) = (Timers::new(Rc::clone(&clues)), Pace::default());
        Ok(Self { guest, launch, scratch, real, handles, timers, clues, pace, log, signals })
    }

    async fn serve(mut self) -> Result<ExitStatus, String> {
        let ended = loop {
            let request = self.real.borrow_mut().receive();
            if request.as_ref().map_or(true, Request::may_affect_output) {
                self.forward_native_output().await;
            }
            let reply = match request {
                Ok(Request::Wait { until, stacks }) => {
                    self.clues.waits_in(stacks);
                    self.wait(until).await
                }
                Ok(Request::Exit { signal: Some(name), .. }) => {
                    break Ok(ExitStatus::Signal(protocol::signal_number(&name)));
                }
                Ok(Request::Exit { code, .. }) => break Ok(ExitStatus::Code(code.unwrap_or(0))),
                Ok(request) => match self.answer(request) {
                    Ok(Some(reply)) => reply,
                    Ok(None) => continue,
                    Err(problem) => break Err(problem),
                },
                Err(broken) => break self.explain(broken),
            };
            self.real.borrow_mut().send(&reply);
        };
        self.copy_real_output();
        ended
    }

    /// Serves a request that takes no virtual time.
    fn answer(&mut self, request: Request) -> Result<Option<Reply>, String> {
        let handles = &mut self.handles;
        match request {
            Request::Write { id, data } => return Ok(Some(handles.write(id, &data.0))),
            Request::Bind(bind) => return Ok(Some(network::bind(handles, bind))),
            Request::Listen { id } => return Ok(Some(network::listen(handles, id))),
            Request::Spawn(spawn) => {
                return children::spawn(&self.guest, &self.scratch, handles, spawn).map(Some);
            }
            Request::Kill { pid, signal } => {
                return processes::kill(pid, signal.as_deref()).map(Some);
            }
            Request::Process { pid, group } => return Ok(Some(processes::describe(pid, group))),
            Request::File { operation } => return Ok(Some(Reply::Delay(file_delay(&operation)))),
            Request::Choose { among } => return Ok(Some(Reply::Index(choose(&among)))),
            Request::Read { id } => handles.read(id),
            Request::Accept { id, r#as } => network::accept(handles, id, r#as),
            Request::Connect { id, host, port } => network::connect(handles, id, host, port),
            Request::Resolve { id, host } => network::resolve(handles, id, host),
            Request::Shutdown { id } => handles.stream(id).iter().for_each(|it| it.shutdown()),
            Request::Close { id } => handles.close(id),
            Request::Reset { id } => {
                handles.stream(id).iter().for_each(|it| it.reset());
                handles.close(id);
            }
            Request::Hello { release } => self_test::check(&self.guest, &self.launch, &release)?,
            Request::Change { path } => {
                let is_refused = self.guest.options.refuses_real_writes;
                repeat::before_change(&path, &self.scratch, is_refused)?;
                return Ok(Some(Reply::Allowed(true)));
            }
            Request::Log { data } => self.write_log(&data.0),
            Request::Unshared { call, file_open, stack } => {
                self.clues.start_up_ended(&call, file_open, &stack);
            }
            Request::Test(event) => {
                return Ok(Some(suite::answer(event, self.link()?, &self.clues)));
            }
            Request::Ask { data } => return self.link()?.ask(data).map(Some),
            Request::Timer { stack, .. } if self.link().is_ok_and(|it| it.owns_timer(&stack)) => {}
            Request::Timer { id, at, stack } => self.timers.set(id, at.instant(), &stack),
            Request::Fired { id } => self.timers.fired(id),
            Request::Cleared { id } => self.timers.cleared(id),
            Request::Unsupported { what, advice } => {
                return Err(format!(
                    "{what}; {}",
                    advice.as_deref().unwrap_or(self.usual_advice())
                ));
            }
            Request::Wait { .. } | Request::Exit { .. } => unreachable!("`serve` takes these"),
        }
        Ok(None)
    }

    fn usual_advice(&self) -> &'static str {
        // A guest with stalls is a test, which needs virtual time and so cannot run live.
        match self.guest.options.longest_stall {
            Some(_) => "mock that part, or leave the test out",
            None => "run the program as a live node, on real sockets and real time",
        }
    }

    fn link(&self) -> Result<&Link, &'static str> {
        self.guest.link.as_deref().ok_or("it reports on tests, and was not started as a runner")
    }

    async fn wait(&mut self, until: Option<Time>) -> Reply {
        let until = self.pace.end_of_wait(until.map(Time::instant), self.timers.next_deadline());
        let began = time::Instant::now();
        let mut events = Vec::new();
        if until == Some(began) {
            yield_now().await;
        } else {
            self.copy_real_output();
        }
        self.collect_until(until, &mut events).await;
        let slept = !self.pace.is_busy() && time::Instant::now() > began;
        // Offer no stall when only a test runner's own timer woke the guest. Those timers depend on
        // which tests ran before, and a test's stalls must not.
        let is_runners_turn = self.guest.link.is_some()
            && self.launch.language == Language::Node
            && (slept && events.is_empty() && !self.timers.is_one_due());
        if let Some(longest) = self.guest.options.longest_stall.filter(|_| !is_runners_turn)
            && self.timers.offer_stall(longest, slept)
        {
            yield_now().await;
            self.collect_until(Some(began), &mut events).await;
        }
        Reply::Turn { now: Time::now(), events }
    }

    /// Gathers events, until there are some or `until` has come.
    async fn collect_until(&mut self, until: Option<time::Instant>, events: &mut Vec<Event>) {
        let mut sleep = until.map(time::sleep_until);
        poll_fn(|context| {
            self.handles.collect(context, events);
            while let Poll::Ready(signal) = self.signals.poll_recv(context) {
                events.push(Event::Signal { signal: protocol::signal_name(signal.number()) });
            }
            let is_due = until.is_some_and(|until| until <= time::Instant::now());
            match &mut sleep {
                _ if is_due || !events.is_empty() => Poll::Ready(()),
                Some(sleep) => Pin::new(sleep).poll(context),
                None => Poll::Pending,
            }
        })
        .await;
    }

    fn explain(&self, broken: Broken) -> Result<ExitStatus, String> {
        let mut real = self.real.borrow_mut();
        match broken {
            Broken::Ended => real.end().map(status_of).ok_or("its fork server has gone".into()),
            Broken::Garbled(error) => Err(format!(
                "something else than its shim wrote to descriptor 3 ({error}); leave that one alone"
            )),
            Broken::Stuck => {
                real.print_stacks();
                Err(format!(
                    "it is stuck: one turn took more than {:?} of real time. It loops for ever, \
                     or blocks in native code on something that is not simulated",
                    self.guest.options.watchdog
                ))
            }
        }
    }

    /// Copies what native code wrote to the real standard output into the simulated one. Waits if
    /// the pipe is full, as the real write would.
    async fn forward_native_output(&self) {
        loop {
            let piece = self.real.borrow_mut().outputs.stdout.next_piece();
            let Some(stdout) = self.handles.stream(1).filter(|_| !piece.is_empty()) else { return };
            // If the reader has closed the pipe, the output is dropped.
            let _ = (&*stdout).write_all(&piece).await;
        }
    }

    /// Logs what native code, or the interpreter itself, wrote to the real standard error.
    fn copy_real_output(&self) {
        let text = self.real.borrow_mut().outputs.stderr.take();
        self.write_log(&text);
    }

    fn write_log(&self, text: &[u8]) {
        if !text.is_empty() {
            // If the log is closed or full, the text is dropped.
            let _ = self.log.try_write(text);
        }
    }
}

/// The 64 hexadecimal digits from which a shim derives entropy.
fn fresh_seed(purpose: &str) -> String {
    let mut seed = [0; 32];
    Rng::new(purpose).fill(&mut seed);
    seed.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// How long the seed delays a file operation, in microseconds.
fn file_delay(operation: &str) -> u64 {
    let is_change = ["write", "rename", "unlink"].iter().any(|name| operation.starts_with(name));
    if is_change && !sim_net::process::survives_file_change() {
        return FILE_DELAYS.end().as_micros() as u64;
    }
    let target = || format!("{}: {operation}", Node::current().name());
    SLOW_FILE.duration(FILE_DELAYS, target).map_or(0, |delay| delay.as_micros() as u64)
}

fn choose(among: &[String]) -> u64 {
    let others = among.len().saturating_sub(1) as u64;
    let target = || format!("{}: {}", Node::current().name(), among[0]);
    ORDER.number(1..=others, target).unwrap_or(0)
}
