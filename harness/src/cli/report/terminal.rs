//! The terminal: a line for each case, the cause of each failure, and a summary.

mod text;

use std::{fmt::Display, time::Instant};

use console::{Style, style};
use indicatif::{ProgressBar, ProgressStyle};

pub use self::text::{complain, escape_controls, print, print_document, say, warn};
use self::text::{inert, labelled, plural};
use super::Run;
use crate::{
    event::{Case, End, Event, Start, Status},
    transcript,
};

/// More would bury the summary; the HTML and JSON reports have them all.
const MOST_GAPS: usize = 20;
const INDENT: &str = "    ";

pub struct Terminal {
    verbose: bool,
    bar: ProgressBar,
    began: Instant,
}

impl Terminal {
    pub fn new(verbose: bool) -> Self {
        Self {
            verbose,
            bar: ProgressBar::hidden(),
            began: Instant::now(),
        }
    }

    pub fn begin(&mut self) {
        self.began = Instant::now();
    }

    pub fn event(&mut self, event: &Event) {
        match event {
            Event::Started(start) => self.start(start),
            Event::Progress(progress) if self.bar.is_hidden() => say("Running", progress),
            Event::Progress(progress) => self.bar.set_message(progress.clone()),
            Event::Finished(case) => {
                self.bar.suspend(|| self.case(case));
                self.bar.inc(1);
            }
            Event::Paused { namespace, kubeconfig } => self.bar.suspend(|| {
                say(
                    "Paused",
                    format_args!(
                        "its objects are in the namespace {namespace}; press Enter to go on, or Ctrl-C to stop"
                    ),
                );
                print(format_args!(
                    "{INDENT}export KUBECONFIG='{}'",
                    kubeconfig.to_string_lossy().replace('\'', r"'\''")
                ));
            }),
            Event::Ended(End { error, .. }) => {
                self.bar.finish_and_clear();
                error.iter().for_each(complain);
            }
        }
    }

    fn start(
        &mut self,
        Start {
            kubernetes,
            backend,
            noun,
            cases,
            skipped_manifests,
            startup,
        }: &Start,
    ) {
        let work = if *cases > 0 {
            format!(", for {}", plural(*cases, noun))
        } else {
            String::new()
        };
        say(
            "Started",
            format_args!(
                "Kubernetes {kubernetes} ({backend}) in {:.2}s{work}",
                startup.as_secs_f64()
            ),
        );
        if !skipped_manifests.is_empty() {
            say("Left out", skipped_manifests.join(", "));
        }
        let gauge = if *noun == "scenario" {
            "[{bar:25}] {pos}/{len}"
        } else {
            "{wide_msg}"
        };
        let template = ProgressStyle::with_template(&format!(
            "{{prefix:>12.cyan.bold}} [{{elapsed:>8}}] {gauge}"
        ));
        let template = template.expect("a literal template").progress_chars("=> ");
        self.bar = ProgressBar::new(*cases as u64)
            .with_style(template)
            .with_prefix("Running")
            .with_finish(indicatif::ProgressFinish::AndClear);
    }

    fn case(&self, case: &Case) {
        print(heading(case));
        let indented = |text: &dyn Display| {
            inert(text)
                .lines()
                .for_each(|line| print(format!("{INDENT}{line}").trim_end()))
        };
        if let Some(failure) = case
            .failure
            .as_ref()
            .filter(|_| case.status != Status::Waived)
        {
            indented(failure);
        }
        for line in inert(case.diff.as_deref().unwrap_or_default()).lines() {
            let colour = match line.as_bytes().first() {
                Some(b'+') => Style::new().green(),
                Some(b'-') => Style::new().red(),
                Some(b'@') => Style::new().dim(),
                _ => Style::new(),
            };
            print(format_args!("{INDENT}{}", colour.apply_to(line.trim_end())));
        }
        if case.diff.is_none()
            && (self.verbose || case.status == Status::Failed)
            && !case.steps.is_empty()
        {
            let shown = if self.verbose {
                &case.steps[..]
            } else {
                &case.steps[case.steps.len() - 1..]
            };
            indented(&format_args!("\n{}", transcript::render(shown)));
        }
        if matches!(case.status, Status::Failed | Status::Advice) {
            print("");
        }
    }

    pub(super) fn summary(&self, run: &Run) {
        let gaps: Vec<_> = run
            .end
            .coverage
            .iter()
            .filter_map(|row| Some((row, row.gap?)))
            .collect();
        for (row, gap) in gaps.iter().take(MOST_GAPS) {
            warn(
                "Not reached",
                format_args!("{} ({}), {}: {gap}", row.name, row.role, row.operation),
            );
        }
        if gaps.len() > MOST_GAPS {
            warn(
                "Not reached",
                format_args!(
                    "{} more; `--report html=FILE` shows all",
                    gaps.len() - MOST_GAPS
                ),
            );
        }
        run.end
            .warnings
            .iter()
            .for_each(|warning| warn("Warning", warning));

        print("─".repeat(12));
        let is_bad = run.count(Status::Failed) > 0 || run.end.error.is_some();
        let seconds = self.began.elapsed().as_secs_f64();
        let text = format!(
            "[{seconds:>8.3}s] {}: {}",
            plural(run.cases.len(), run.start.noun),
            run.tally()
        );
        print(labelled(
            "Summary",
            if is_bad {
                Style::new().red()
            } else {
                Style::new().green()
            },
            text,
        ));
        for case in run
            .cases
            .iter()
            .filter(|case| case.status == Status::Failed)
        {
            let place = case.failure.iter().filter_map(|failure| {
                failure
                    .line
                    .map(|line| format!("  {}:{line}", failure.file))
            });
            print(format_args!(
                "{}{}",
                heading(case),
                style(inert(place.collect::<String>())).dim()
            ));
        }
    }
}

fn heading(case: &Case) -> String {
    let (label, colour) = match case.status {
        Status::Passed => ("PASS", Style::new().green()),
        Status::Updated => ("UPDATED", Style::new().cyan()),
        Status::Failed => ("FAIL", Style::new().red()),
        Status::Advice => ("ADVICE", Style::new().yellow()),
        Status::Waived => ("WAIVED", Style::new().yellow()),
        Status::Skipped => ("SKIP", Style::new().yellow()),
    };
    let note = case
        .note
        .as_ref()
        .map(|note| format!(": {note}"))
        .unwrap_or_default();
    let time = if case.duration.is_zero() {
        String::new()
    } else {
        format!("[{:>8.3}s] ", case.duration.as_secs_f64())
    };
    labelled(label, colour, format_args!("{time}{}{note}", case.id))
}

/// One table for a run on several versions.
pub(super) fn matrix(runs: &[Run]) {
    print(
        style(format!(
            "\n{:>12}  {:>6}  {:>6}  {:>7}  result",
            "Kubernetes", "passed", "failed", "skipped"
        ))
        .bold(),
    );
    for run in runs {
        let result = match (&run.end.error, run.count(Status::Failed)) {
            (Some(_), _) => style("the environment failed").red(),
            (None, 0) => style("ok").green(),
            (None, _) => style("FAILED").red(),
        };
        let passed = run.count(Status::Passed) + run.count(Status::Updated);
        let (failed, skipped) = (run.count(Status::Failed), run.count(Status::Skipped));
        print(format_args!(
            "{:>12}  {passed:>6}  {failed:>6}  {skipped:>7}  {result}",
            run.start.kubernetes
        ));
    }
}
