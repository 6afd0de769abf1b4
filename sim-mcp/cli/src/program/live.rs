//! Joins a real process to the simulation, on both of its sides.

use std::io::{self, Read, Write};
use std::net::{self, IpAddr, Ipv4Addr, Shutdown, SocketAddr};
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;
use std::{env, fs, thread};

use futures::io::copy;
use http::Uri;
use sim_core::{spawn, time};
use sim_mcp::harness::Upstream;
use sim_mcp::scenario::Error;
use sim_net::bridge::{self, Live};
use sim_net::process::{self, Command, ExitStatus, Process, Program};
use sim_net::{TcpListener, TcpStream};

use super::{Line, URL, refuse};
use crate::replay::quote;

const ANY_PORT: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 0);
const POLL: Duration = Duration::from_millis(10);

/// What was learnt of a live program before the sweep.
#[derive(Clone)]
pub(super) struct Launch {
    executable: PathBuf,
    /// The real addresses at which it may listen; none unless it has a URL.
    addresses: Vec<SocketAddr>,
}

impl Launch {
    pub(super) fn new(line: &Line, url: Option<&str>) -> Result<Launch, Error> {
        let name = line.words.first().ok_or_else(|| Error::invalid("the command is empty"))?;
        let executable = find(name, line);
        let executable =
            executable.ok_or_else(|| Error::invalid(format!("command not found: {name}")))?;
        let unreachable = |url| {
            Error::invalid(format!("{url:?} is not a URL like \"http://localhost:8000/mcp\""))
        };
        let addresses = url.map(|url| loopback(url).ok_or_else(|| unreachable(url)));
        Ok(Launch { executable, addresses: addresses.transpose()?.unwrap_or_default() })
    }

    pub(super) fn command(&self, line: &Line, upstream: Option<&Upstream>) -> Command {
        let start = (self.clone(), line.clone(), upstream.cloned());
        Command::new(move |process: Process| {
            let (launch, line, upstream) = start.clone();
            async move {
                match launch.run(line, upstream, process).await {
                    Ok(status) => status,
                    Err(error) => refuse(error.to_string()).await,
                }
            }
        })
    }

    async fn run(
        self,
        mut line: Line,
        upstream: Option<Upstream>,
        mut process: Process,
    ) -> io::Result<ExitStatus> {
        if let Some(upstream) = upstream {
            line = line.aimed_at(&match upstream.url() {
                Some(url) => expose_url(url, line.mentions(URL))?,
                None => expose_program(upstream.to_string())?,
            });
        }
        // Whoever has the port would be tested in the program's place.
        let is_taken = |address: &&SocketAddr| {
            net::TcpListener::bind(address).is_err_and(|it| it.kind() == io::ErrorKind::AddrInUse)
        };
        if let Some(address) = self.addresses.iter().find(is_taken) {
            return Err(io::Error::other(format!("another process listens at {address}")));
        }
        if !self.addresses.is_empty() {
            spawn(forward_once_ready(self.addresses));
        }
        let line = line.in_scratch()?;
        process.env.insert("TMPDIR".into(), process::scratch()?.display().to_string());
        process.args.splice(..0, line.words.into_iter().skip(1));
        process.env.extend(line.variables);
        process.current_dir = process.current_dir.or(line.folder);
        Ok(Live::new(self.executable).run(process).await)
    }
}

/// The executable that a shell in the line's folder would run for `name`.
fn find(name: &str, line: &Line) -> Option<PathBuf> {
    let search = line.variables.get("PATH").map(Into::into).or_else(|| env::var_os("PATH"));
    let folders: Vec<_> = match name.contains('/') {
        true => vec![PathBuf::new()],
        false => env::split_paths(&search.unwrap_or_default()).collect(),
    };
    let base = line.folder.as_deref().unwrap_or(Path::new(""));
    let mut paths = folders.iter().flat_map(|folder| path::absolute(base.join(folder).join(name)));
    paths.find(|path| {
        fs::metadata(path).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 > 0)
    })
}

/// The addresses that `url` may mean, if it is on loopback.
pub(crate) fn loopback(url: &str) -> Option<Vec<SocketAddr>> {
    let uri = url.parse::<Uri>().ok()?;
    let hosts = match uri.host()? {
        host if host.eq_ignore_ascii_case("localhost") => vec!["127.0.0.1", "::1"],
        host => vec![host.trim_matches(['[', ']'])],
    };
    let address = |host: &str| {
        let ip = host.parse().ok().filter(IpAddr::is_loopback)?;
        Some(SocketAddr::new(ip, uri.port_u16().unwrap_or(80)))
    };
    hosts.into_iter().map(address).collect()
}

/// Listens in the simulation from the moment that the real program does.
async fn forward_once_ready(addresses: Vec<SocketAddr>) {
    let is_open = |address: &&SocketAddr| net::TcpStream::connect_timeout(address, POLL).is_ok();
    let real = loop {
        match addresses.iter().find(is_open) {
            Some(address) => break *address,
            None => time::sleep(POLL).await,
        }
    };
    if let Err(error) = bridge::forward(&format!("[::]:{}", real.port()), real) {
        refuse(error.to_string()).await
    }
}

/// A real URL that leads to the simulated `url`. Unless the program `is_told` it, it is that URL.
fn expose_url(url: &str, is_told: bool) -> io::Result<String> {
    let uri = url.parse::<Uri>().map_err(io::Error::other)?;
    let target = uri.authority().map_or("", |authority| authority.as_str());
    let address = loopback(url).filter(|_| !is_told).map_or(ANY_PORT, |fixed| fixed[0]);
    Ok(url.replacen(target, &bridge::listen(address, target)?.to_string(), 1))
}

/// A real executable that starts the simulated program `name`, and speaks for it over stdio.
fn expose_program(name: String) -> io::Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let real = bridge::listen(ANY_PORT, &listener.local_addr().to_string())?;
    let (command, script) = (Command::find(&name)?, process::scratch()?);
    let script = script.join(format!("{name}-{}", real.port()));
    fs::write(&script, format!("#!/bin/sh\nexec {} attach {real}\n", quote(env::current_exe()?)))?;
    fs::set_permissions(&script, fs::Permissions::from_mode(0o700))?;
    spawn(async move {
        loop {
            let (stream, _) = listener.accept().await;
            spawn(relay(stream, command.clone()));
        }
    });
    Ok(script.display().to_string())
}

/// A copy that fails closes its stream, which is how the other side learns of it.
async fn relay(stream: TcpStream, command: Command) {
    let mut child = command.spawn();
    let (input, output) = (child.stdin.take(), child.stdout.take());
    let (Some(mut input), Some(output)) = (input, output) else { return };
    let stream = std::rc::Rc::new(stream);
    let requests = std::rc::Rc::clone(&stream);
    let _feeding = spawn(async move { drop(copy(&*requests, &mut input).await) }).abort_on_drop();
    drop(copy(output, &mut &*stream).await);
}

/// The real half of `{server}`: joins our standard streams to a sweep that listens at `address`.
pub(crate) fn attach(address: SocketAddr) -> Result<ExitCode, crate::error::Error> {
    let failed = |error: io::Error| crate::error::Error::input(error).at(address);
    if !address.ip().is_loopback() {
        return Err(crate::error::Error::input("not a loopback address").at(address));
    }
    let stream = net::TcpStream::connect(address).map_err(failed)?;
    stream.set_nodelay(true).map_err(failed)?;
    let writer = stream.try_clone().map_err(failed)?;
    thread::spawn(move || pump(io::stdin(), &writer).and(writer.shutdown(Shutdown::Write)));
    pump(&stream, io::stdout()).map_err(failed)?;
    Ok(ExitCode::SUCCESS)
}

/// Unlike `io::copy`, this passes on part of a line at once.
fn pump(mut source: impl Read, mut sink: impl Write) -> io::Result<()> {
    let mut buffer = [0; 16 << 10];
    loop {
        match source.read(&mut buffer)? {
            0 => return Ok(()),
            length => sink.write_all(&buffer[..length]).and_then(|()| sink.flush())?,
        }
    }
}
