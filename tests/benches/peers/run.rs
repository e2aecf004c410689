//! One timed run of the CLI.

use std::time::{Duration, Instant};

use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    process::{Child, ChildStdout, Command},
};

use crate::{Result, workspace::memory};

pub struct Run {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    start: Instant,
}

/// A run that has passed.
pub struct Finished {
    /// From launch to exit.
    pub time: Duration,
    pub peak_mebibytes: u64,
}

impl Run {
    pub fn start(mut command: Command) -> Result<Self> {
        let start = Instant::now();
        let mut child = command.spawn()?;
        let output = child.stdout.take().ok_or("the output is not piped")?;
        Ok(Self {
            lines: BufReader::new(output).lines(),
            child,
            start,
        })
    }

    /// The time from launch to exit.
    pub async fn time(command: Command) -> Result<Duration> {
        Ok(Self::start(command)?.finish().await?.time)
    }

    /// The time from launch to the next line that has `text`.
    pub async fn until(&mut self, text: &str) -> Result<Duration> {
        while let Some(line) = self.lines.next_line().await? {
            if line.contains(text) {
                return Ok(self.start.elapsed());
            }
        }
        Err(format!("a run ended without saying {text:?}").into())
    }

    pub async fn finish(mut self) -> Result<Finished> {
        let mut peak_kibibytes = 0;
        while self.lines.next_line().await?.is_some() {
            // A process that has ended has no figures, so the last one that is read counts.
            if let Some(peak) = self.child.id().and_then(|id| memory(id, "VmHWM")) {
                peak_kibibytes = peak;
            }
        }
        if !self.child.wait().await?.success() {
            return Err("a run failed".into());
        }
        Ok(Finished {
            time: self.start.elapsed(),
            peak_mebibytes: peak_kibibytes >> 10,
        })
    }
}
