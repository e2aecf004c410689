//! `admitkit replay`.

use std::{path::PathBuf, sync::Arc};

use crate::{
    cli::{
        arguments::GlobalArgs,
        exit::Exit,
        report::{self, Reporter, say},
        run::{self, Events, Work},
        signals,
    },
    environment::{Environment, Error},
    findings::replay::{Dump, Listing, Report, replay},
    host::runtime::blocking,
    project::{Project, config::Backend, source::Problems},
    runner::event::{End, Event},
};

/// Sends real objects through the hooks and policies, and lists what would become of them
#[derive(clap::Args)]
pub struct Args {
    /// Files or folders of objects, as `kubectl get -A -o yaml` prints them; `-` is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Also writes junit=FILE, json=FILE or html=FILE; `github` prints annotations, as in Actions
    #[arg(long, value_name = "KIND=FILE")]
    report: Vec<report::Target>,
    /// Names every object of each group, and prints a transcript for advice too
    #[arg(long, short)]
    verbose: bool,
}

pub async fn run(global: &GlobalArgs, args: &Args) -> Result<Exit, Exit> {
    signals::until_stopped(async {
        let reporter = Reporter::new(&args.report, args.verbose);
        let (project, dump) = read(global, args).await.map_err(|it| reporter.refuse(it))?;
        let count = dump.count();
        let noun = if count == 1 { "object" } else { "objects" };
        say("Replaying", format_args!("{count} {noun}"));
        let listing = if args.verbose {
            Listing::Whole
        } else {
            Listing::Short
        };
        run::on_each_version(global, project, reporter, &Replaying { dump, listing }).await
    })
    .await
}

async fn read(global: &GlobalArgs, args: &Args) -> Result<(Project, Dump), Problems> {
    let mut project = run::read_project(global).await?;
    let config = &mut project.config;
    if config.is_deployed() {
        let message = "`replay` needs the tap, which a `deployed` webhook is not behind";
        return Err(config.place.at("webhooks").problem(message).into());
    }
    // A named cluster may be the very one that the dump is of, and one with nodes would run the
    // dump's Pods. Controllers would collect the objects whose owners the dump lacks.
    if config.backend != Backend::K3s {
        config.backend = Backend::Local;
        config.image = None;
    }
    config.controllers = false;
    let files = args.files.clone();
    Ok((project, blocking(move || Dump::read(&files)).await?))
}

struct Replaying {
    dump: Dump,
    listing: Listing,
}

impl Work for Replaying {
    fn cases(&self) -> (&'static str, usize) {
        ("result", 0)
    }

    async fn run(&self, environment: &Arc<Environment>, events: &Events) -> Result<End, Error> {
        let count = self.dump.count();
        let replayed = replay(environment, &self.dump, self.listing, |done, total| {
            let (created, updated) = (done.min(count), done.saturating_sub(count));
            let _ = events.send(Event::Advanced {
                done: done as u64,
                total: total as u64,
                detail: format!("{created} of {count} as creates, {updated} as updates"),
            });
        });
        let Report { cases, refusal } = replayed.await?;
        for case in cases {
            let _ = events.send(Event::Finished(case));
        }
        refusal.map_or_else(|| Ok(End::default()), Err)
    }
}
