//! Starting processes, and the simulated PATH.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use sim_core::{Node, ext, time};

use super::{Child, Life, Output, Process, Program, Signals};
use crate::connection::{Connection, Medium};
use crate::dns::share_host;
use crate::fault::Fault;
use crate::network::Network;
use crate::seeded::Target;
use crate::stream::Stream;
use crate::tap::{Channel, ChannelKind, Side};

const STREAMS: [ChannelKind; 3] = [ChannelKind::Stdin, ChannelKind::Stdout, ChannelKind::Stderr];
/// What Linux lets a pipe hold.
const PIPE_CAPACITY: usize = 64 * 1024;
/// What Linux lets a socket pair hold.
const SOCKET_PAIR_CAPACITY: usize = 208 * 1024;

#[derive(Default)]
struct Path(RefCell<BTreeMap<String, Command>>);

/// How many processes have asked for each name.
#[derive(Default)]
struct Names(RefCell<BTreeMap<Rc<str>, u32>>);

/// Puts a program on the simulated PATH of every node, for [`Command::find`] and hosted programs.
/// A [`Command`] brings its arguments and variables with it.
pub fn install(name: &str, program: impl Into<Command>) {
    ext::local::<Path>().0.borrow_mut().insert(name.to_owned(), program.into());
}

/// A [`Program`] and how to start it. One command can start any number of processes.
///
/// ```
/// use sim_net::process::{Command, ExitStatus, Process};
///
/// async fn count_arguments(process: Process) -> ExitStatus {
///     ExitStatus::Code(process.args.len() as i32)
/// }
///
/// # sim_core::block_on(async {
/// let child = Command::new(count_arguments).args(["a", "b"]).spawn();
/// assert_eq!(child.wait().await, ExitStatus::Code(2));
/// # }).unwrap();
/// ```
#[derive(Clone)]
#[must_use = "a command does nothing until it is spawned or started"]
pub struct Command {
    program: Rc<dyn Program>,
    name: Rc<str>,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    env_clear: bool,
    current_dir: Option<PathBuf>,
    start_delay: Duration,
    pipe_stderr: bool,
    pipe_capacity: usize,
    keep_stdin_open: bool,
    kill_on_drop: bool,
}

impl Command {
    /// A command that runs `program` on a node named `child`.
    pub fn new(program: impl Program) -> Self {
        Self {
            program: Rc::new(program),
            name: "child".into(),
            args: Vec::new(),
            env: BTreeMap::new(),
            env_clear: false,
            current_dir: None,
            start_delay: Duration::ZERO,
            pipe_stderr: false,
            pipe_capacity: PIPE_CAPACITY,
            keep_stdin_open: false,
            kill_on_drop: false,
        }
    }

    /// A command that runs an [`install`]ed program, on a node named after its file. A path that
    /// was not installed in full is looked up by its file name.
    ///
    /// # Errors
    ///
    /// `NotFound` if there is no such program.
    pub fn find(name: &str) -> io::Result<Self> {
        let file = name.rsplit_once('/').map_or(name, |(_, file)| file);
        let path = ext::local::<Path>();
        let programs = path.0.borrow();
        let program = programs.get(name).or(programs.get(file)).ok_or_else(|| {
            io::Error::new(ErrorKind::NotFound, format!("{name:?} is not on the simulated PATH"))
        })?;
        Ok(program.clone().name(file))
    }

    /// Names the node. If the name is taken, a number is added: `server`, `server-2`, `server-3`.
    pub fn name(self, name: impl AsRef<str>) -> Self {
        Self { name: name.as_ref().into(), ..self }
    }

    /// Adds an argument.
    pub fn arg(self, arg: impl Into<String>) -> Self {
        self.args([arg])
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item: Into<String>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets an environment variable.
    pub fn env(self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.envs([(key, value)])
    }

    /// Sets environment variables.
    pub fn envs(
        mut self,
        variables: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        self.env.extend(variables.into_iter().map(|(key, value)| (key.into(), value.into())));
        self
    }

    /// Forgets the variables set so far, and keeps a real program from inheriting our own.
    pub fn env_clear(self) -> Self {
        Self { env: BTreeMap::new(), env_clear: true, ..self }
    }

    /// Sets the working directory of a real program.
    pub fn current_dir(self, path: impl Into<PathBuf>) -> Self {
        Self { current_dir: Some(path.into()), ..self }
    }

    /// Makes the process take this long to start running.
    pub fn start_delay(self, start_delay: Duration) -> Self {
        Self { start_delay, ..self }
    }

    /// Gives the parent a pipe from standard error, which it must then read. By default standard
    /// error is collected for [`output`](super::output).
    pub fn pipe_stderr(self) -> Self {
        Self { pipe_stderr: true, ..self }
    }

    /// Lets the child's pipes hold 208 KiB instead of 64, like the socket pairs that Node gives
    /// its children.
    pub fn socket_pairs(self) -> Self {
        Self { pipe_capacity: SOCKET_PAIR_CAPACITY, ..self }
    }

    /// Makes the input of a [`start`](Self::start)ed service stay silent, like an idle terminal,
    /// instead of ending at once. Some servers take the end of their input as the order to exit.
    pub fn keep_stdin_open(self) -> Self {
        Self { keep_stdin_open: true, ..self }
    }

    /// Kills the process when its [`Child`] is dropped.
    pub fn kill_on_drop(self) -> Self {
        Self { kill_on_drop: true, ..self }
    }

    /// Starts a child of the current node, on the same host, with its input and output piped.
    pub fn spawn(&self) -> Child {
        self.spawn_with([None; 3])
    }

    /// Like [`spawn`](Self::spawn), but the child inherits any streams given for its standard
    /// input, output and error. A shared stream closes when its last holder closes it.
    pub fn spawn_with(&self, inherited: [Option<&Stream>; 3]) -> Child {
        let (network, parent) = (Network::current(), Node::current());
        let node = Node::new(&*self.unique_name());
        share_host(node, parent);
        let life = Life::new(&network, node, Some(parent));
        let signals = life.begin(&network, &self.name);
        let mut pipes = [None, None, None];
        let streams = std::array::from_fn(|index| match (inherited[index], STREAMS[index]) {
            (Some(stream), _) => stream.share_with(node),
            (None, ChannelKind::Stderr) if !self.pipe_stderr => {
                collected(&network, node, ChannelKind::Stderr)
            }
            (None, kind) => {
                let id = network.next_channel();
                let channel = Channel { id, kind, client: parent, server: node };
                let pipe =
                    Connection::new(Rc::clone(&network), channel, Medium::Pipe, self.pipe_capacity);
                pipes[index] = Some(Stream::new(&pipe, Side::Client, parent));
                Stream::new(&pipe, Side::Server, node)
            }
        });
        life.pipes.replace(streams.iter().map(Stream::connection).collect());
        let faults = network.faults_on(&network.route(parent, node));
        let slow = Target { faults: &faults, from: parent, to: node, label: &"start" }.slow_start();
        if slow.is_some() {
            network.injected(Fault::SlowStart, parent, node, slow);
        }
        let command = self.clone().start_delay(self.start_delay + slow.unwrap_or_default());
        node.spawn(command.run(Rc::clone(&life), streams, signals));
        Child::new(life, pipes, self.kill_on_drop)
    }

    /// Starts the program as a service: a node on a host of its own, which runs the program again
    /// whenever it restarts. Its input is empty, and all it writes is collected for
    /// [`output`](super::output).
    pub fn start(&self) -> Child {
        let command = self.clone();
        let node = Node::start(&*self.unique_name(), move || {
            let command = command.clone();
            async move {
                let (network, node) = (Network::current(), Node::current());
                let life = network.member(node).process.clone().expect("set before the node runs");
                let signals = life.begin(&network, &command.name);
                let streams = STREAMS.map(|kind| collected(&network, node, kind));
                if command.keep_stdin_open {
                    streams[0].connection().keep_open();
                }
                command.run(life, streams, signals).await;
            }
        });
        Child::new(
            Life::new(&Network::current(), node, None),
            [None, None, None],
            self.kill_on_drop,
        )
    }

    async fn run(self, life: Rc<Life>, streams: [Stream; 3], signals: Signals) {
        let Self { program, args, env, env_clear, current_dir, start_delay, .. } = self;
        if !start_delay.is_zero() {
            time::sleep(start_delay).await;
        }
        let (id, [stdin, stdout, stderr]) = (life.id(), streams);
        let process =
            Process { id, args, env, env_clear, current_dir, stdin, stdout, stderr, signals };
        let status = program.run(process).await;
        life.exit(&Network::current(), status);
    }

    fn unique_name(&self) -> String {
        let names = ext::local::<Names>();
        let mut counts = names.0.borrow_mut();
        let count = counts.entry(Rc::clone(&self.name)).or_default();
        loop {
            *count += 1;
            let name = match *count {
                1 => self.name.to_string(),
                count => format!("{}-{count}", self.name),
            };
            if Node::find(&name).is_none() {
                return name;
            }
        }
    }
}

fn collected(network: &Rc<Network>, node: Node, kind: ChannelKind) -> Stream {
    let channel = Channel { id: network.next_channel(), kind, client: node, server: node };
    let medium = Medium::Collected(Output::of(node));
    Stream::new(
        &Connection::new(Rc::clone(network), channel, medium, PIPE_CAPACITY),
        Side::Server,
        node,
    )
}

impl<P: Program> From<P> for Command {
    fn from(program: P) -> Self {
        Self::new(program)
    }
}

impl fmt::Debug for Command {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Command");
        fields.field("name", &self.name).field("args", &self.args).finish_non_exhaustive()
    }
}
