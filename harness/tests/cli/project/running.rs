//! A command that a test talks to while it runs.

use std::{
    io::{self, BufRead, BufReader, Lines},
    process::{Child, ChildStdout, Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};

use super::Output;

/// A started command, which is killed when this is dropped.
pub struct Running {
    /// The process, whose standard input a test may write to.
    pub child: Child,
    /// What is still unread of its standard output.
    lines: Lines<BufReader<ChildStdout>>,
}

impl Running {
    /// Starts a command, with pipes for all three of its streams.
    pub fn start(command: &mut Command) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        Self { child, lines }
    }

    /// Reads standard output up to the end of the next line that has `part`.
    #[track_caller]
    pub fn until(&mut self, part: &str) -> Output {
        let mut text = String::new();
        while !text.contains(part) {
            let Some(line) = self.lines.next() else {
                panic!("it ended without {part:?}:\n{text}{}", self.finish().text)
            };
            text += &line.unwrap();
            text.push('\n');
        }
        Output { code: None, text }
    }

    /// Sends a signal to the command alone, and not to its children.
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Waits for the command's end, and gives its exit code and its standard error.
    pub fn finish(&mut self) -> Output {
        // Waiting would close its input, and the end of input is a way to end some commands.
        let _input = self.child.stdin.take();
        let code = self.child.wait().unwrap().code();
        let text = match self.child.stderr.take() {
            Some(errors) => io::read_to_string(errors).unwrap(),
            None => String::new(),
        };
        Output { code, text }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Both fail only if the command has ended already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
