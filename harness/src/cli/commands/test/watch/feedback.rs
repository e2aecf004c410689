//! Breaks the loop in which a run writes a file whose change starts the next run.
//!
//! A webhook may keep a database beside its source, and a build may stamp the time into a file. No
//! event tells who wrote, so such a file is known by changing in run after run.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

/// A person may well save during two runs in a row.
const RUNS_IN_A_ROW: usize = 3;

/// What a change made during a run leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It may be the user's, so it starts a run.
    Run,
    /// It shows that the runs themselves write this file, which the user should hear of.
    LoopFound,
    /// The runs are known to write this file.
    KnownLoop,
}

/// The runs in a row during which one file has changed.
#[derive(Clone, Copy)]
struct Streak {
    length: usize,
    last_run: usize,
}

/// Remembers which files have changed during which runs.
#[derive(Default)]
pub struct Feedback {
    streaks: HashMap<PathBuf, Streak>,
}

impl Feedback {
    /// Notes that a file changed while the run with this number, or its spare, was at work.
    pub fn changed_during(&mut self, run: usize, file: &Path) -> Verdict {
        let length = match self.streaks.get(file) {
            Some(streak) if streak.length >= RUNS_IN_A_ROW => return Verdict::KnownLoop,
            Some(streak) if streak.last_run == run => streak.length,
            Some(streak) if streak.last_run + 1 == run => streak.length + 1,
            _ => 1,
        };
        let streak = Streak {
            length,
            last_run: run,
        };
        self.streaks.insert(file.to_owned(), streak);
        if length == RUNS_IN_A_ROW {
            Verdict::LoopFound
        } else {
            Verdict::Run
        }
    }

    /// Notes that a file changed while nothing of ours was at work, which makes it the user's.
    pub fn changed_at_rest(&mut self, file: &Path) {
        self.streaks.remove(file);
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::{
        Feedback,
        Verdict::{KnownLoop, LoopFound, Run},
    };

    #[test]
    fn a_file_that_changes_in_every_run_stops_starting_runs_until_the_user_saves_it() {
        let (mut feedback, file) = (Feedback::default(), Path::new("calls.txt"));
        let verdicts = [1, 1, 2, 3, 3, 9].map(|run| feedback.changed_during(run, file));
        assert_eq!(verdicts, [Run, Run, Run, LoopFound, KnownLoop, KnownLoop]);

        feedback.changed_at_rest(file);
        assert_eq!(feedback.changed_during(10, file), Run);
    }

    #[test]
    fn saves_during_some_runs_are_no_loop() {
        let (mut feedback, file) = (Feedback::default(), Path::new("main.go"));
        let verdicts = [1, 2, 4, 5, 7].map(|run| feedback.changed_during(run, file));
        assert_eq!(verdicts, [Run; 5]);
    }
}
