//! A control plane that `admitkit up` keeps ready is as safe as a fresh one.
#![cfg(target_os = "linux")]

use std::{
    fs,
    process::Command,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};

use crate::{
    project::{Output, Project, Running},
    seeds::make_own_cache,
};

const KEPT: &str = "(local, kept ready)";
/// Prints whether the plane has been used, marks it as used, and waits for a line.
const USE_PLANE: &str = "kubectl create configmap used && echo fresh; echo running; read _; \
                         kubectl get configmap used";

/// A project with a webhook, one scenario, and a cache that only its own keeper is in.
struct Kept(Project);

impl Kept {
    fn new() -> Self {
        let project = Project::gadget();
        project.scenario(
            "a",
            "steps: [{create: GADGET, snapshot: false, expect: allowed}]",
        );
        make_own_cache(&project);
        Self(project)
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.0.command(arguments);
        command
            .env("ADMITKIT_CACHE", self.0.path("cache"))
            .env("KUBECACHEDIR", self.0.path("kubectl"));
        command
    }

    fn run(&self, arguments: &[&str]) -> Output {
        Output::of(&mut self.command(arguments))
    }

    /// The names by which the keeper can be found: its project's, and its ready plane's.
    fn links(&self) -> Vec<String> {
        let keepers = fs::read_dir(self.0.path("cache/keepers")).unwrap();
        let folders = keepers.flatten().flat_map(|one| fs::read_dir(one.path()));
        let links = folders.flatten().flatten();
        links
            .map(|link| link.file_name().display().to_string())
            .collect()
    }

    /// Waits for a ready plane whose key is none of `old_links`.
    fn await_new_plane(&self, old_links: &[String]) {
        let start = Instant::now();
        loop {
            let links = self.links();
            if links.len() == 2 && links.iter().any(|link| !old_links.contains(link)) {
                return;
            }
            assert!(start.elapsed() < Duration::from_mins(2), "{links:?}");
            std::thread::yield_now();
        }
    }

    fn keeper(&self) -> Pid {
        let mut processes = self.0.processes().into_iter().map(|(id, _)| id);
        let is_keeper = |id: &Pid| {
            let line = fs::read_to_string(format!("/proc/{}/cmdline", id.as_raw_nonzero()));
            line.is_ok_and(|line| line.contains("--keeper"))
        };
        processes.find(is_keeper).unwrap()
    }

    fn becomes_clean(&self) {
        self.0.becomes_clean();
        let start = Instant::now();
        while !self.links().is_empty() {
            assert!(start.elapsed() < Duration::from_secs(30));
            std::thread::yield_now();
        }
    }
}

/// A failed test must not leave a keeper for half an hour.
impl Drop for Kept {
    fn drop(&mut self) {
        self.run(&["down"]);
    }
}

#[test]
fn serves_run_after_run_but_never_a_changed_project() {
    let kept = Kept::new();
    kept.run(&["up"]).exits(0);
    kept.run(&["test"]).exits(0).says(KEPT);
    kept.await_new_plane(&[]);

    let links = kept.links();
    let role = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: b}}";
    kept.0.write("deploy/role.yaml", role);
    kept.run(&["test"]).exits(0).lacks(KEPT);
    kept.await_new_plane(&links);
    kept.run(&["test"]).exits(0).says(KEPT);

    kept.await_new_plane(&[]);
    kept.0.configure("apiServerArgs: [--event-ttl=2h]");
    kept.run(&["test"]).exits(0).lacks(KEPT);
    kept.run(&["down"]).exits(0).says("have ended");
    kept.becomes_clean();
    kept.run(&["down"]).exits(0).says("has no keeper");
}

#[test]
fn racing_runs_share_nothing_and_outlive_a_killed_keeper() {
    let kept = Kept::new();
    kept.run(&["up"]).exits(0);
    let keeper = kept.keeper();
    let mut runs = [(); 2].map(|()| {
        let mut command = kept.command(&["exec", "sh", "-c", USE_PLANE]);
        Running::start(&mut command)
    });
    for run in &mut runs {
        run.until("running\n").says("fresh");
    }
    kill_process(keeper, Signal::KILL).unwrap();
    for run in &mut runs {
        run.child.stdin.take();
        run.finish().exits(0);
    }
    kept.becomes_clean();
}

#[test]
fn a_hung_keeper_is_passed_over_and_can_be_ended() {
    let kept = Kept::new();
    kept.run(&["up"]).exits(0);
    kill_process(kept.keeper(), Signal::STOP).unwrap();
    kept.run(&["test"]).exits(0).lacks(KEPT);
    kept.run(&["down"]).exits(0).says("have ended");
    kept.becomes_clean();
}

#[test]
fn ends_when_idle_and_reports_what_keeps_it_from_starting() {
    let kept = Kept::new();
    kept.run(&["up", "--idle=0"]).exits(0);
    kept.becomes_clean();

    kept.0.configure("apiServerArgs: [--no-such-flag]");
    kept.run(&["up"])
        .exits(3)
        .says("unknown flag: --no-such-flag");
    kept.becomes_clean();
}
