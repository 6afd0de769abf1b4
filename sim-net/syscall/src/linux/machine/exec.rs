//! Starting a program in a process.

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use sim_net::Stream;
use sim_net::process::Command;

use super::elf::{Image, Stack};
use super::{Life, Machine, Pid, Target};
use crate::linux::files::{Content, Device, Id, OpenFile, PROGRAMS};
use crate::linux::tracee::{HEAP, INTERPRETER, PROGRAM, STACK_SIZE, TOP};
use crate::linux::{Outcome, fail, real_error};

/// How many `#!` lines may lead to each other, and how much of one is read, as on Linux.
const MOST_SCRIPTS: usize = 5;
const LONGEST_FIRST_LINE: usize = 256;

type Words = Vec<Vec<u8>>;

impl Machine {
    /// `execve`. The process gets one new thread, whose signal mask is `mask`.
    pub(crate) fn exec(
        &mut self,
        pid: Pid,
        path: &[u8],
        mut arguments: Words,
        variables: Words,
        mask: u64,
    ) -> Outcome<()> {
        let mut next = path.to_vec();
        for _ in 0..MOST_SCRIPTS {
            let found = self.find(pid, None, &next, true)?;
            if found.place.directory == PROGRAMS && found.file.is_some() {
                return self.exec_node(pid, &found.place.name, &arguments, &variables);
            }
            let (id, file) = (found.id()?, self.executable(found.id()?)?);
            let Some(interpreter) = interpreter_of_script(&file)? else {
                let random = self.stage.random_bytes(16);
                let stack = Stack { path, arguments: &arguments, variables: &variables, random };
                return self.exec_image(pid, id, &Image::read(file, PROGRAM)?, &stack, mask);
            };
            let script = std::mem::replace(&mut next, interpreter[0].clone());
            arguments.splice(..arguments.len().min(1), interpreter.into_iter().chain([script]));
        }
        fail(libc::ELOOP)
    }

    fn executable(&self, id: Id) -> Outcome<Rc<File>> {
        let layer = self.layer.borrow();
        layer[id].permit(libc::X_OK)?;
        if layer[id].kind() == libc::S_IFREG { layer.bytes(id) } else { fail(libc::EACCES) }
    }

    fn exec_image(
        &mut self,
        pid: Pid,
        id: Id,
        program: &Image,
        stack: &Stack<'_>,
        mask: u64,
    ) -> Outcome<()> {
        let interpreter = match program.interpreter()? {
            Some(path) => {
                let id = self.find(pid, None, &path, true)?.id()?;
                Some(Image::read(self.executable(id)?, INTERPRETER)?)
            }
            None => None,
        };
        let bytes = stack.bytes(program, interpreter.as_ref());
        if bytes.len() as u64 > STACK_SIZE / 4 {
            return fail(libc::E2BIG);
        }
        let (tracee, mut thread) = self.tracer.empty_process()?;
        [program].into_iter().chain(&interpreter).try_for_each(|image| image.map(&thread))?;
        let stack_pointer = TOP - bytes.len() as u64;
        thread.memory().write(stack_pointer, &bytes)?;
        thread.start_at(interpreter.as_ref().unwrap_or(program).entry(), stack_pointer);
        thread.set_signal_mask(mask)?;

        self.reset_for_exec(pid, Life::running(tracee));
        let process = self.process(pid);
        (process.executable, process.arguments) = (id, stack.arguments.into());
        self.add_thread(pid, pid, thread);
        Ok(())
    }

    /// Drops all that a process does not keep across `execve`.
    fn reset_for_exec(&mut self, pid: Pid, life: Life) {
        self.replace_life(pid, life);
        let process = self.process(pid);
        process.descriptors.exec();
        process.actions.retain(|_, action| !action.has_handler());
        process.shared_mappings.clear();
        process.heap_end = HEAP;
        let is_posix_timer = |target: &Target| matches!(target, Target::Signal { id: Some(_), .. });
        self.clock
            .timers
            .retain(|timer| !(timer.target.signals(pid) && is_posix_timer(&timer.target)));
    }

    /// Starts a program of the simulated `PATH` as a child node. The process then only represents
    /// that node: it forwards signals and exits with it.
    fn exec_node(
        &mut self,
        pid: Pid,
        name: &[u8],
        arguments: &[Vec<u8>],
        variables: &[Vec<u8>],
    ) -> Outcome<()> {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let variables = Vec::from_iter(variables.iter().map(|variable| text(variable)));
        let folder = OsString::from_vec(self.layer.borrow().path(self.processes[&pid].folder));
        let command = Command::find(&text(name))?
            .args(arguments.iter().skip(1).map(|word| text(word)))
            .env_clear()
            .envs(variables.iter().filter_map(|variable| variable.split_once('=')))
            .current_dir(folder);
        // Standard error is not shared, so that each finding shows the log of the node that it blames.
        let files = [0, 1].map(|number| self.process(pid).descriptors.remove(number).ok());
        let [input, output] = files.each_ref().map(|file| file.as_ref()?.as_stream());
        let mut child = command.spawn_with([input.as_deref(), output.as_deref(), None]);
        for (file, pipe) in files.into_iter().zip([child.stdin.take(), child.stdout.take()]) {
            match (file.filter(|file| !self.is_null(file)), pipe) {
                (Some(file), Some(pipe)) => file.hand_over(pipe)?,
                (None, Some(pipe)) => discard(pipe),
                (_, None) => {}
            }
        }
        self.reset_for_exec(pid, Life::Node(Rc::new(child)));
        Ok(())
    }

    fn is_null(&self, file: &sim_posix::File) -> bool {
        let is_null = |id| matches!(self.layer.borrow()[id].content, Content::Device(Device::Null));
        file.as_device::<OpenFile>().is_some_and(|open| is_null(open.id))
    }
}

/// Closes a child's input, or reads and discards its output.
fn discard(pipe: Stream) {
    pipe.shutdown();
    sim_core::spawn(async move { futures::io::copy(pipe, &mut futures::io::sink()).await });
}

/// The interpreter that a `#!` line names, and perhaps one argument for it.
fn interpreter_of_script(file: &File) -> Outcome<Option<Words>> {
    let mut head = [0; LONGEST_FIRST_LINE];
    let length = file.read_at(&mut head, 0).map_err(real_error)?;
    let Some(rest) = head[..length].strip_prefix(b"#!") else { return Ok(None) };
    let line = rest.split(|byte| *byte == b'\n').next().unwrap_or_default().trim_ascii();
    let words = line.splitn(2, u8::is_ascii_whitespace).map(|word| word.trim_ascii().to_vec());
    if line.is_empty() { fail(libc::ENOEXEC) } else { Ok(Some(words.collect())) }
}
