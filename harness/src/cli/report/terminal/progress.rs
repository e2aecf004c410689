//! Shows how far a run has got: as a bar on a terminal, and as a line now and then in a log.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::text::say;

/// The least time between two lines in a log, where they cannot overwrite each other.
const LOG_PERIOD: Duration = Duration::from_secs(2);
const WITH_TOTAL: &str = "{prefix:>12.cyan.bold} [{elapsed:>8}] [{bar:25}] {pos}/{len} {wide_msg}";
const WITHOUT_TOTAL: &str = "{prefix:>12.cyan.bold} [{elapsed:>8}] {wide_msg}";

/// The progress of one run. The bar disappears when this is dropped.
pub struct Progress {
    bar: ProgressBar,
    /// The bar counts the cases that have ended, until the work reports a measure of its own.
    counts_cases: bool,
    last_line: Instant,
}

impl Progress {
    /// Starts with the number of cases, which is 0 if that is not known.
    pub fn new(cases: usize) -> Self {
        let bar = ProgressBar::new(cases as u64)
            .with_style(style(cases as u64))
            .with_prefix("Running")
            .with_finish(ProgressFinish::AndClear);
        Self {
            bar,
            counts_cases: true,
            last_line: Instant::now(),
        }
    }

    /// Counts a case that has ended.
    pub fn count_case(&self) {
        if self.counts_cases {
            self.bar.inc(1);
        }
    }

    /// Shows that `done` of `total` units of work are done. A total of 0 is not known.
    pub fn advance(&mut self, done: u64, total: u64, detail: &str) {
        if self.bar.is_hidden() {
            let is_last = total > 0 && done == total;
            if is_last || self.last_line.elapsed() >= LOG_PERIOD {
                self.last_line = Instant::now();
                say("Running", detail);
            }
            return;
        }
        if self.counts_cases || self.bar.length() != Some(total) {
            self.counts_cases = false;
            self.bar.set_style(style(total));
            self.bar.set_length(total);
        }
        self.bar.set_position(done);
        self.bar.set_message(detail.to_owned());
    }

    /// Takes the bar off the screen for good.
    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }

    /// Takes the bar off the screen while `print` writes to it.
    pub fn around(&self, print: impl FnOnce()) {
        self.bar.suspend(print);
    }
}

fn style(total: u64) -> ProgressStyle {
    let template = if total > 0 { WITH_TOTAL } else { WITHOUT_TOTAL };
    let style = ProgressStyle::with_template(template).expect("both templates are valid");
    style.progress_chars("=> ")
}
