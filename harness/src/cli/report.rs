//! Renders a run's events: on the terminal as they come, and into files at the end.

mod cause;
mod github;
mod html;
mod junit;
mod run;
mod target;
mod terminal;

use self::{run::Run, terminal::Terminal};
pub(crate) use self::{
    target::Target,
    terminal::{complain, print_document, say, warn},
};
use super::exit::Exit;
use crate::{
    project::source::Problems,
    runner::event::{Event, Status},
};

/// What a report says while its run is under way, and still says if the run is killed.
const UNFINISHED: &str = "the run did not finish; its output says why";

/// Takes the events of one command, on one or several Kubernetes versions.
pub(crate) struct Reporter {
    targets: Vec<Target>,
    terminal: Terminal,
    runs: Vec<Run>,
}

impl Reporter {
    /// Makes a reporter, before anything can go wrong: from here on no earlier report is left to
    /// be taken for this run's.
    pub fn new(targets: &[Target], verbose: bool) -> Self {
        let mut targets = targets.to_vec();
        let is_in_actions = std::env::var("GITHUB_ACTIONS").is_ok_and(|value| value == "true");
        if is_in_actions && !targets.contains(&Target::Github) {
            targets.push(Target::Github);
        }
        for target in &targets {
            // A pipe or a device holds no earlier report, and its reader expects only one.
            if target.file().is_some_and(std::path::Path::is_file)
                && let Err(problem) = target.write(&[Run::aborted(UNFINISHED)])
            {
                warn("Warning", problem);
            }
        }
        Self {
            targets,
            terminal: Terminal::new(verbose),
            runs: Vec::new(),
        }
    }

    /// Opens the run on one cluster, which may then fail to start.
    pub fn begin(&mut self, kubernetes: String) {
        self.runs.push(Run::on(kubernetes));
        self.terminal.begin();
    }

    /// Takes an event of the run that was opened last.
    pub fn event(&mut self, event: Event) {
        self.terminal.event(&event);
        let keeps_steps = self.targets.iter().any(Target::shows_steps);
        let run = self.runs.last_mut().expect("`begin` has opened a run");
        match event {
            Event::Started(start) => {
                run.start = start;
                run.has_started = true;
            }
            Event::Finished(mut case) => {
                // Records hold whole objects, which adds up over thousands of scenarios.
                if !keeps_steps {
                    case.steps = Vec::new();
                }
                run.cases.push(case);
            }
            Event::Ended(end) => {
                run.end = end;
                run.cases.sort_by(|a, b| a.id.cmp(&b.id));
                if run.has_started {
                    self.terminal.summary(run);
                }
            }
            Event::Advanced { .. } | Event::Paused { .. } => {}
        }
    }

    /// Tells whether a case has failed so far.
    pub fn has_failures(&self) -> bool {
        self.runs.iter().any(|run| run.count(Status::Failed) > 0)
    }

    /// Ends a command whose input has mistakes, and tells of them in each report too.
    pub fn refuse(&self, problems: impl Into<Problems>) -> Exit {
        let problems = problems.into();
        let runs = [Run::aborted(&problems)];
        for target in &self.targets {
            if *target == Target::Github {
                github::annotate_mistakes(&problems);
            } else if let Err(problem) = target.write(&runs) {
                complain(problem);
            }
        }
        problems.into()
    }

    /// Writes the reports. One that cannot be written does not keep the others from it.
    pub fn finish(&self) -> Result<(), Problems> {
        if self.runs.len() > 1 {
            terminal::matrix(&self.runs);
        }
        let mut problems = Problems::default();
        for target in &self.targets {
            problems.keep(target.write(&self.runs));
        }
        problems.or(())
    }
}
