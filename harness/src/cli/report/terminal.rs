//! The terminal: a line for each case as it ends, each cause of failure once, and a summary.

mod case;
mod coverage;
mod progress;
mod summary;
mod text;

use std::{
    collections::{HashMap, hash_map::Entry},
    path::Path,
    time::Instant,
};

use self::{progress::Progress, text::plural};
pub use self::{
    summary::matrix,
    text::{complain, escape_controls, print, print_document, say, warn},
};
use super::{Run, cause::Cause};
use crate::runner::event::{Case, Event, Start, Status};

/// What stands before each line that belongs to the labelled line above it.
const INDENT: &str = "    ";

/// Prints the events of one run after another.
pub struct Terminal {
    /// Every case gets its whole transcript, and no failure is cut short.
    is_verbose: bool,
    progress: Progress,
    began: Instant,
    /// The id of the case with which each cause was printed in full.
    shown_causes: HashMap<Cause, String>,
}

impl Terminal {
    pub fn new(is_verbose: bool) -> Self {
        Self {
            is_verbose,
            progress: Progress::new(0),
            began: Instant::now(),
            shown_causes: HashMap::new(),
        }
    }

    /// Starts afresh, for the run on another cluster.
    pub fn begin(&mut self) {
        *self = Self::new(self.is_verbose);
    }

    /// Prints what an event tells.
    pub fn event(&mut self, event: &Event) {
        match event {
            Event::Started(start) => {
                announce(start);
                self.progress = Progress::new(start.cases);
            }
            Event::Advanced {
                done,
                total,
                detail,
            } => self.progress.advance(*done, *total, detail),
            Event::Finished(case) => {
                let earlier = self.earlier_with_its_cause(case);
                self.progress.around(|| match earlier {
                    _ if self.is_verbose => case::print_all(case),
                    Some(id) => case::print_repeat(case, &id),
                    None => case::print_usual(case),
                });
                self.progress.count_case();
            }
            Event::Paused {
                namespace,
                kubeconfig,
            } => {
                self.progress
                    .around(|| announce_pause(namespace, kubeconfig));
            }
            Event::Ended(end) => {
                self.progress.clear();
                end.error.iter().for_each(complain);
            }
        }
    }

    /// Gives the id of the case that showed this one's cause, or notes that this one is the first.
    fn earlier_with_its_cause(&mut self, case: &Case) -> Option<String> {
        if case.status != Status::Failed {
            return None;
        }
        match self.shown_causes.entry(Cause::of(case)?) {
            Entry::Occupied(earlier) => Some(earlier.get().clone()),
            Entry::Vacant(first) => {
                first.insert(case.id.clone());
                None
            }
        }
    }

    /// Prints the end of a run that had started.
    pub fn summary(&self, run: &Run) {
        coverage::print_gaps(run);
        for advice in &run.end.advice {
            warn("Advice", advice);
        }
        for warning in &run.end.warnings {
            warn("Warning", warning);
        }
        summary::print_result(run, self.began.elapsed());
    }
}

fn announce(start: &Start) {
    let Start {
        kubernetes,
        backend,
        ..
    } = start;
    let kept = if start.was_kept_ready {
        ", kept ready"
    } else {
        ""
    };
    let seconds = start.startup.as_secs_f64();
    let work = match start.cases {
        0 => String::new(),
        count => format!(", for {}", plural(count, start.noun)),
    };
    say(
        "Started",
        format_args!("Kubernetes {kubernetes} ({backend}{kept}) in {seconds:.2}s{work}"),
    );
    if !start.skipped_manifests.is_empty() {
        say("Left out", start.skipped_manifests.join(", "));
    }
}

fn announce_pause(namespace: &str, kubeconfig: &Path) {
    say(
        "Paused",
        format_args!(
            "its objects are in the namespace {namespace}; press Enter to go on, or Ctrl-C to stop"
        ),
    );
    let quoted = kubeconfig.to_string_lossy().replace('\'', r"'\''");
    print(format_args!("{INDENT}export KUBECONFIG='{quoted}'"));
}
