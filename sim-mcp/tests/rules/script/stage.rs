//! Plays a script's actions on simulated sockets and pipes. Every peer is a process that only
//! reads; the script writes in its name.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use futures::channel::mpsc;
use futures::{AsyncWriteExt, StreamExt, future};
use sim_core::{AbortOnDrop, Node, time};
use sim_net::process::{Child, Command, ExitStatus, Process};
use sim_net::{Stream, TcpListener, TcpStream};

use super::Name;

#[derive(Clone)]
pub(super) struct Head {
    pub(super) line: String,
    pub(super) headers: Vec<(Name, String)>,
    /// `None` for one that follows in chunks.
    pub(super) body: Option<String>,
}

impl Head {
    fn text(&self) -> String {
        let headers = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n"));
        let rest = match &self.body {
            Some(body) => format!("content-length: {}\r\n\r\n{body}", body.len()),
            None => "transfer-encoding: chunked\r\n\r\n".to_owned(),
        };
        format!("{}\r\n{}{rest}", self.line, headers.collect::<String>())
    }
}

/// A `name` is that of an exchange, or of a child for its pipes.
#[derive(Clone)]
pub(super) enum Action {
    Listen { client: Name, server: Name },
    Spawn { client: Name, server: Name },
    Request { name: String, client: Name, server: Name, head: Head },
    Respond { name: String, head: Head },
    Write { name: String, by_server: bool, text: String },
    Close { name: String, by_server: bool },
    StopReading(Name),
    Exit(Name, i32),
    Run(Rc<dyn Fn()>),
}

pub(super) fn node(name: &str) -> Node {
    Node::find(name).expect("a hop names the node")
}

struct Peer {
    exit: mpsc::UnboundedSender<i32>,
    is_deaf: Rc<Cell<bool>>,
    listener: Option<Rc<TcpListener>>,
}

/// One side of a connection or of a child's pipes. Dropping it closes that side.
struct End {
    output: Rc<Stream>,
    _reader: AbortOnDrop<()>,
}

#[derive(Default)]
pub(super) struct Stage {
    peers: BTreeMap<Name, Peer>,
    ends: BTreeMap<(String, bool), End>,
    /// What has lost its name to a later exchange, and must stay open.
    retired: Vec<End>,
    children: Vec<Child>,
}

impl Stage {
    pub(super) async fn play(mut self, steps: &[(Action, Duration)]) {
        for (action, pause) in steps {
            self.act(action).await;
            if !pause.is_zero() {
                time::sleep(*pause).await;
            }
        }
        // The run must end with everything as the script left it.
        sim_core::spawn(async move {
            let _stage = self;
            future::pending::<()>().await;
        });
    }

    async fn act(&mut self, action: &Action) {
        match action {
            Action::Listen { client, server } => self.listen(client, server).await,
            Action::Spawn { client, server } => self.spawn(client, server).await,
            Action::Request { name, client, server, head } => {
                self.connect(name, client, server, &head.text()).await;
            }
            Action::Respond { name, head } => self.write(name, true, &head.text()).await,
            Action::Write { name, by_server, text } => self.write(name, *by_server, text).await,
            Action::Close { name, by_server } => {
                drop(self.ends.remove(&(name.clone(), *by_server)))
            }
            Action::StopReading(name) => self.peers[name].is_deaf.set(true),
            Action::Exit(name, status) => self.peers[name].exit.unbounded_send(*status).unwrap(),
            Action::Run(action) => action(),
        }
    }

    /// A program that hands over its stdin and stdout, and waits to be told its exit status.
    fn program(&mut self, name: Name) -> (Command, mpsc::UnboundedReceiver<(Stream, Stream)>) {
        let (exit, status) = mpsc::unbounded();
        let (hand_over, pipes) = mpsc::unbounded();
        self.peers.insert(name, Peer { exit, is_deaf: Rc::default(), listener: None });
        let status = RefCell::new(Some(status));
        let command = Command::new(move |process: Process| {
            let mut status = status.take().expect("a scripted peer starts once");
            _ = hand_over.unbounded_send((process.stdin, process.stdout));
            async move { ExitStatus::Code(status.next().await.unwrap_or_default()) }
        });
        (command.name(name), pipes)
    }

    async fn start(&mut self, name: Name) {
        if !self.peers.contains_key(name) {
            let (command, mut started) = self.program(name);
            self.children.push(command.start());
            started.next().await;
        }
    }

    async fn listen(&mut self, client: Name, server: Name) {
        self.start(client).await;
        self.start(server).await;
        let peer = self.peers.get_mut(server).unwrap();
        if peer.listener.is_none() {
            let bound = node(server).spawn(async { TcpListener::bind("0.0.0.0:8000") }).await;
            peer.listener = Some(Rc::new(bound.unwrap().unwrap()));
        }
    }

    async fn spawn(&mut self, client: Name, server: Name) {
        self.start(client).await;
        let (command, mut pipes) = self.program(server);
        let mut child = node(client).spawn(async move { command.spawn() }).await.unwrap();
        let (stdin, stdout) = pipes.next().await.unwrap();
        self.attach(server, true, server, Rc::new(stdin), Rc::new(stdout));
        let (stdin, stdout) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
        self.attach(server, false, client, Rc::new(stdout), Rc::new(stdin));
        self.children.push(child);
    }

    async fn connect(&mut self, name: &str, client: Name, server: Name, text: &str) {
        let dialled = node(client).spawn(TcpStream::connect(format!("{server}:8000"))).await;
        let near = Rc::new(Stream::from(dialled.unwrap().unwrap()));
        self.attach(name, false, client, near.clone(), near);
        self.write(name, false, text).await;
        let (far, _) = self.peers[server].listener.as_ref().unwrap().accept().await;
        let far = Rc::new(Stream::from(far));
        self.attach(name, true, server, far.clone(), far);
    }

    fn attach(
        &mut self,
        name: &str,
        is_server: bool,
        owner: Name,
        input: Rc<Stream>,
        output: Rc<Stream>,
    ) {
        let is_deaf = self.peers[owner].is_deaf.clone();
        let reader = node(owner).spawn(async move {
            loop {
                future::poll_fn(|context| input.poll_readable(context)).await;
                if is_deaf.get() || !matches!(input.try_read(&mut [0; 4096]), Ok(1..)) {
                    return future::pending().await;
                }
            }
        });
        let end = End { output, _reader: reader.abort_on_drop() };
        self.retired.extend(self.ends.insert((name.to_owned(), is_server), end));
    }

    async fn write(&self, name: &str, by_server: bool, text: &str) {
        let mut output = &*self.ends[&(name.to_owned(), by_server)].output;
        // A peer may well write to a connection that is gone.
        _ = output.write_all(text.as_bytes()).await;
    }
}
