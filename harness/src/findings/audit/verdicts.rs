//! Turns what the checks saw into the report: one finding for each cause, waived or shrunk.

use std::{collections::HashMap, path::Path, sync::Arc};

use super::{
    Report,
    check::Description,
    checks,
    ledger::{Entry, Ledger},
    names,
};
use crate::{
    environment::{Environment, Error},
    findings::{
        finding::{Finding, number_namesakes},
        shrink::minimise,
        waivers::Waivers,
    },
    runner::event::{Case, Status},
};

/// How many of a finding's sightings are quoted, and how many are tried for its reproducer.
const SHOWN_SIGHTINGS: usize = 3;

/// The sightings of one cause. The first is the one that the finding is named after.
struct Group<'a> {
    entries: Vec<Entry>,
    /// The other checks that ran into it.
    echoes: Vec<&'static str>,
    /// Why it is accepted, if it is.
    waiver: Option<&'a str>,
}

pub(super) async fn conclude(
    environment: &Arc<Environment>,
    mut ledger: Ledger,
    folder: &Path,
) -> Result<Report, Error> {
    let config = &environment.project.config;
    let mut waivers = Waivers::new(&config.audit.waive);
    let mut groups = grouped(ledger.take_entries(), &mut waivers);
    let mut echoes = HashMap::new();
    for group in &groups {
        echoes.extend(group.echoes.iter().map(|echo| (*echo, group.check().name)));
    }

    let mut cases = Vec::new();
    for check in checks::all() {
        let check = check.description();
        let own: Vec<_> = groups
            .extract_if(.., |group| group.check().name == check.name)
            .collect();
        if own.is_empty() {
            let (status, note) = match echoes.get(check.name) {
                Some(other) => (Status::Skipped, format!("it runs into what {other} found")),
                None => without_finding(check, &ledger),
            };
            cases.push(Case {
                id: check.name.to_owned(),
                file: config.place.file().to_owned(),
                status,
                note: Some(note),
                ..Case::default()
            });
        }
        for group in own {
            cases.push(group.into_case(environment, folder).await?);
        }
    }
    number_namesakes(&mut cases);
    Ok(Report {
        cases,
        warnings: waivers.warnings(),
        error: None,
    })
}

/// The verdict on a check that found nothing, and its note.
fn without_finding(check: &Description, ledger: &Ledger) -> (Status, String) {
    let unrepeated = ledger.unrepeated(check).join(", ");
    let gap = format!("it could not repeat the steps before {unrepeated}");
    match (ledger.tried(check), unrepeated.is_empty()) {
        (0, true) => (Status::Skipped, format!("it needs {}", check.needs)),
        (0, false) => (Status::Skipped, gap),
        (count, true) => (Status::Passed, format!("{count} tried")),
        (count, false) => (Status::Passed, format!("{count} tried; {gap}")),
    }
}

/// The findings of an audit that was cut short. Nothing can be shrunk, and no check has passed.
pub(super) fn salvage(environment: &Environment, mut ledger: Ledger, folder: &Path) -> Vec<Case> {
    let mut waivers = Waivers::new(&environment.project.config.audit.waive);
    let groups = grouped(ledger.take_entries(), &mut waivers).into_iter();
    let mut cases: Vec<_> = groups
        .filter(|group| group.waiver.is_none())
        .map(|group| group.finding().into_case(environment, folder))
        .collect();
    number_namesakes(&mut cases);
    cases
}

/// Sorts entries into causes. Culprits with a waiver get a group of their own.
fn grouped<'a>(mut entries: Vec<Entry>, waivers: &mut Waivers<'a>) -> Vec<Group<'a>> {
    let order = names();
    entries.sort_by_key(|entry| {
        let position = order.iter().position(|name| *name == entry.check.name);
        (entry.sighting.severity, position)
    });
    let mut distinct: Vec<Group> = Vec::new();
    for entry in entries {
        let waiver = waivers.reason(entry.check.name, &entry.sighting.culprit);
        let mut earlier = distinct.iter_mut();
        match earlier.find(|group| group.entries[0].is_echoed_by(&entry)) {
            Some(group) => {
                group.echoes.push(entry.check.name);
                group.waiver = group.waiver.or(waiver);
            }
            None => distinct.push(Group {
                entries: vec![entry],
                echoes: Vec::new(),
                waiver,
            }),
        }
    }

    let mut groups: Vec<Group> = Vec::new();
    let mut positions = HashMap::new();
    for single in distinct {
        let key = (single.entries[0].cause(), single.waiver);
        let position = *positions.entry(key).or_insert(groups.len());
        match groups.get_mut(position) {
            Some(group) => {
                group.entries.extend(single.entries);
                group.echoes.extend(single.echoes);
            }
            None => groups.push(single),
        }
    }
    groups
}

impl Group<'_> {
    fn check(&self) -> &'static Description {
        self.entries[0].check
    }

    async fn into_case(
        mut self,
        environment: &Arc<Environment>,
        folder: &Path,
    ) -> Result<Case, Error> {
        if let Some(reason) = self.waiver {
            return Ok(Case {
                status: Status::Waived,
                note: Some(reason.to_owned()),
                ..self.finding().into_case(environment, folder)
            });
        }
        let mut was_tried = false;
        for index in 0..self.entries.len().min(SHOWN_SIGHTINGS) {
            let Some(reproducer) = self.entries[index].sighting.reproducer.take() else {
                continue;
            };
            was_tried = true;
            if let Some(scenario) = minimise(environment, reproducer).await? {
                self.entries.swap(0, index);
                let mut finding = self.finding();
                finding.reproducer = Some(scenario);
                return Ok(finding.into_case(environment, folder));
            }
        }
        let mut finding = self.finding();
        if was_tried {
            finding.evidence += "\nIt did not show again in a fresh namespace, so it has no \
                                 scenario. It may depend on timing or on earlier requests.";
        }
        Ok(finding.into_case(environment, folder))
    }

    fn finding(&self) -> Finding {
        let (mut culprits, mut evidence) = (Vec::new(), Vec::new());
        for Entry { sighting, .. } in &self.entries {
            if !culprits.contains(&sighting.culprit) {
                culprits.push(sighting.culprit.clone());
            }
            if evidence.len() < SHOWN_SIGHTINGS && !evidence.contains(&sighting.evidence) {
                evidence.push(sighting.evidence.clone());
            }
        }
        let first = &self.entries[0];
        Finding {
            name: first.check.name.to_owned(),
            culprits,
            severity: first.sighting.severity,
            explanation: first.explanation(),
            evidence: evidence.join("\n"),
            seen_at: first.sighting.seen_at.clone(),
            reproducer: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{findings::audit::sighting::Sighting, project::config::Waiver};

    fn entry(check: &str, sighting: Sighting) -> Entry {
        let mut descriptions = checks::all().into_iter().map(|check| check.description());
        let check = descriptions.find(|known| known.name == check).unwrap();
        Entry { check, sighting }
    }

    fn seen(culprit: &str) -> Sighting {
        Sighting::new(culprit, String::new())
    }

    /// Each group's check, culprits and waiver.
    fn summary(entries: Vec<Entry>, waivers: &[Waiver]) -> Vec<String> {
        let groups = grouped(entries, &mut Waivers::new(waivers));
        let lines = groups.iter().map(|group| {
            let Finding { name, culprits, .. } = group.finding();
            format!(
                "{name} {} {}",
                culprits.join(","),
                group.waiver.unwrap_or("-")
            )
        });
        lines.collect()
    }

    #[test]
    fn a_shared_omission_is_one_finding_without_its_waived_culprits() {
        let waiver = json!({"check": "finalizer", "hook": "b", "reason": "meant"});
        let entries = ["a", "b", "c"].map(|culprit| entry("finalizer", seen(culprit).shared()));
        assert_eq!(
            summary(entries.into(), &[serde_json::from_value(waiver).unwrap()]),
            ["finalizer a,c -", "finalizer b meant"]
        );
    }

    #[test]
    fn an_experiment_that_could_not_be_made_is_named() {
        let check = entry("finalizer", seen("a")).check;
        let mut ledger = Ledger::default();
        ledger.note_unrepeated(check, "`create A/a` of a");
        let gap = "it could not repeat the steps before `create A/a` of a";
        assert_eq!(
            without_finding(check, &ledger),
            (Status::Skipped, gap.into())
        );
        ledger.count(check);
        let note = format!("1 tried; {gap}");
        assert_eq!(without_finding(check, &ledger), (Status::Passed, note));
    }

    #[test]
    fn bugs_in_two_hooks_own_code_are_two_findings() {
        let entries = ["a", "b"].map(|culprit| entry("idempotence", seen(culprit)));
        let expected = ["idempotence a -", "idempotence b -"];
        assert_eq!(summary(entries.into(), &[]), expected);
    }

    #[test]
    fn a_symptom_goes_to_the_first_check_for_which_it_is_a_fault() {
        let symptom = Some("refuses".to_owned());
        let entries = vec![
            entry(
                "create-update",
                Sighting {
                    symptom: symptom.clone(),
                    ..seen("a")
                },
            ),
            entry(
                "older-object",
                Sighting {
                    symptom: symptom.clone(),
                    ..seen("a")
                },
            ),
            entry(
                "finalizer",
                Sighting {
                    symptom,
                    ..seen("a").advice()
                },
            ),
        ];
        assert_eq!(summary(entries, &[]), ["older-object a -"]);
    }
}
