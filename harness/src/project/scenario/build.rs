//! Builds one scenario from what is written, with the files that it names.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use serde_json::Value;

use super::{
    Action, Edits, Expect, Outcome, Scenario, Step, Subject, Verb, cel,
    expect::{self, WrittenExpect},
    fixtures::Fixtures,
    scope::Scope,
    step::{self, WrittenSubject},
    written::{Fields, WrittenScenario, WrittenStep},
};
use crate::project::{
    config::{Config, serde_name},
    manifests,
    source::{self, Document, Place, Problem, Problems, TextOr},
};

/// Builds one scenario, or one row of a table. Its mistakes go to `problems`.
pub struct Builder<'a> {
    pub config: &'a Config,
    /// The folder of the scenario's file, which its paths start from.
    pub folder: &'a Path,
    pub scope: Scope<'a>,
    pub fixtures: &'a mut Fixtures,
    /// The CEL that has been checked already, which a table repeats in every row.
    pub valid_expressions: &'a mut HashSet<String>,
    pub problems: &'a mut Problems,
}

/// Objects that are named by their file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FromFile {
    file: PathBuf,
    merge: Option<Fields>,
    set: Option<Fields>,
    json: Option<Vec<Value>>,
}

impl Builder<'_> {
    /// The scenario, without the steps that have mistakes, and still without its id and paths.
    pub fn scenario(mut self, mut document: Document) -> Option<Scenario> {
        let mistakes = self.problems.additions();
        // All rows share one snapshot, and so its description.
        let description = document.value["description"].as_str().map(str::to_owned);
        self.scope.fill_cases(&mut document, self.problems);
        if self.problems.additions() > mistakes {
            return None;
        }
        let place = document.place.clone();
        if document.value["skip"].is_boolean() {
            let problem = place.at("skip").problem("`skip` takes the reason, as text");
            self.problems.add(problem);
            return None;
        }
        let written: WrittenScenario = source::typed(document, self.problems)?;
        if self.problems.additions() == mistakes {
            self.problems
                .keep(check_keys(&written, self.config, &place));
        }
        let row_skip = self.problems.keep(self.scope.skip_reason()).flatten();
        let mut scenario = Scenario {
            description: description.unwrap_or_default(),
            namespace: written.namespace,
            serial: written.serial,
            skip: row_skip.or(written.skip),
            profile: written.profile,
            policies: written.policies,
            ..Scenario::default()
        };
        for (index, fields) in written.given.into_iter().enumerate() {
            scenario
                .given
                .extend(self.given(fields, &place.at("given").at(index)));
        }
        let inherited = Snapshot::from(written.snapshot.unwrap_or(self.config.snapshot));
        for (index, value) in written.steps.into_iter().enumerate() {
            let place = place.at("steps").at(index);
            let name = value["name"].as_str().map(str::to_owned);
            let steps = self.steps(Document { value, place }, inherited);
            if let Some(name) = name {
                // A step with a mistake keeps its name, so that the later ones add no more.
                self.scope
                    .add_step(name, steps.as_deref().map_or(1, count_objects));
            }
            scenario.steps.extend(steps.unwrap_or_default());
        }
        if self.problems.additions() == mistakes {
            self.scope.check_all_used(self.problems);
        }
        scenario.place = place;
        Some(scenario)
    }

    /// The creates that one item of `given` stands for.
    fn given(&mut self, mut fields: Fields, place: &Place) -> Vec<Step> {
        let bypass = Document {
            value: fields.remove("bypass").unwrap_or(false.into()),
            place: place.at("bypass"),
        };
        let bypass = source::typed(bypass, self.problems) == Some(true);
        let mut value = Value::Object(fields);
        self.scope.check_captures(&mut value, place, self.problems);

        let mut steps = Vec::new();
        for object in self.objects(value, place) {
            let mut action = Action::on(Verb::Create, Subject::Object(object.value));
            action.bypass = bypass;
            self.problems.keep(step::check_uids(&action, place));
            steps.push(Step {
                action,
                place: place.clone(),
                ..Step::default()
            });
        }
        steps
    }

    /// The requests that one written step stands for, unless it has a mistake.
    fn steps(&mut self, mut document: Document, inherited: Snapshot) -> Option<Vec<Step>> {
        let mistakes = self.problems.additions();
        let place = document.place.clone();
        self.scope
            .check_captures(&mut document.value, &place, self.problems);
        self.problems
            .keep(expect::check_has_values(&document.value, &place));
        let mut written: WrittenStep = source::typed(document, self.problems)?;
        // A key that could not be read would count as missing.
        if self.problems.additions() > mistakes {
            return None;
        }

        let (verb, subject) = self.problems.keep(step::take_verb(&mut written, &place))?;
        let subjects = self.subjects(verb, subject, &place.at(serde_name(verb)));
        let snapshot = written.snapshot.map_or(inherited, Snapshot::from);
        if snapshot == Snapshot::Skipped && written.expect.is_none() && verb != Verb::Run {
            let problem = place.problem("a step without a snapshot needs an `expect`");
            self.problems
                .add(problem.help("write `expect: allowed` if that is all it checks"));
        }
        self.problems.keep(step::check_keys(
            &written,
            verb,
            &subjects.first()?.0,
            &place,
        ))?;
        let expect = self.expect(written.expect.take(), &place.at("expect"))?;

        let has_pods = written.pods;
        let mut template = step::template(written, verb, expect, place);
        template.skips_snapshot = snapshot == Snapshot::Skipped;
        let mut steps = step::for_each_subject(&template, subjects);
        for step in &steps {
            self.problems
                .keep(step::check_uids(&step.action, &step.place));
        }
        if has_pods {
            steps = self.problems.keep(step::with_pods(steps))?;
        }
        Some(steps)
    }

    /// What a verb's value stands for, each with its place if it is an object.
    fn subjects(
        &mut self,
        verb: Verb,
        written: WrittenSubject,
        place: &Place,
    ) -> Vec<(Subject, Place)> {
        let subject = match written {
            WrittenSubject::Objects(fields) => {
                let objects = self.objects(fields.into(), place).into_iter();
                return objects
                    .map(|found| (Subject::Object(found.value), found.place))
                    .collect();
            }
            WrittenSubject::Reference(text) => step::reference(verb, text, &self.scope, place),
            WrittenSubject::Command(words) => step::command(words, self.folder, place),
        };
        Vec::from_iter(
            self.problems
                .keep(subject)
                .map(|subject| (subject, place.clone())),
        )
    }

    /// The objects that are written here, or those of the files that are named here.
    fn objects(&mut self, value: Value, place: &Place) -> Vec<Document> {
        let is_file = value.get("file").is_some() && value.get("kind").is_none();
        let document = Document {
            value,
            place: place.clone(),
        };
        if is_file {
            return self.objects_from_files(document).unwrap_or_default();
        }
        let mistakes = self.problems.additions();
        let objects = manifests::objects(vec![document], self.problems);
        // A step that sent nothing would pass.
        if objects.is_empty() && self.problems.additions() == mistakes {
            self.problems
                .add(place.problem("there is no object here to send"));
        }
        objects
    }

    fn objects_from_files(&mut self, document: Document) -> Option<Vec<Document>> {
        let place = document.place.clone();
        let FromFile {
            file,
            merge,
            set,
            json,
        } = source::typed(document, self.problems)?;
        let edits = Edits { merge, set, json };
        let mut objects =
            self.fixtures
                .objects(self.folder, &file, &place.at("file"), self.problems);
        for object in &mut objects {
            self.fill_fixture(object)?;
            self.problems.keep(edits.apply(&mut object.value, &place))?;
            self.problems
                .keep(manifests::check_object(&object.value, &place))?;
        }
        Some(objects)
    }

    /// A file's placeholders mean what they would in the step that names it.
    fn fill_fixture(&mut self, fixture: &mut Document) -> Option<()> {
        let mistakes = self.problems.additions();
        self.scope.fill_cases(fixture, self.problems);
        if self.problems.additions() > mistakes {
            return None;
        }
        self.scope
            .check_captures(&mut fixture.value, &fixture.place, self.problems);
        Some(())
    }

    pub fn expect(
        &mut self,
        written: Option<TextOr<Outcome, WrittenExpect>>,
        place: &Place,
    ) -> Option<Expect> {
        let written = match written {
            None => return Some(Expect::default()),
            Some(TextOr::Short(outcome)) => return Some(Expect::outcome(outcome)),
            Some(TextOr::Long(written)) => written,
        };
        let file = written
            .object_file
            .as_ref()
            .map(|file| self.folder.join(file));
        let mut expect = self.problems.keep(written.into_expect(place))?;
        if let Some(file) = file {
            let wanted = self.fixtures.expectation(&file, &place.at("objectFile"));
            let mut wanted = self.problems.keep(wanted)?;
            self.fill_fixture(&mut wanted)?;
            expect.object = Some(wanted.value);
        }
        for (index, expression) in expect.cel.iter().enumerate() {
            if !self.valid_expressions.contains(expression) {
                self.problems
                    .keep(cel::check(expression, &place.at("cel").at(index)))?;
                self.valid_expressions.insert(expression.clone());
            }
        }
        Some(expect)
    }
}

/// Whether steps go into the snapshot. A step decides, or else its scenario, or else the config.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Snapshot {
    Kept,
    Skipped,
}

impl From<bool> for Snapshot {
    fn from(is_kept: bool) -> Self {
        if is_kept { Self::Kept } else { Self::Skipped }
    }
}

/// Checks the scenario's own keys.
fn check_keys(written: &WrittenScenario, config: &Config, place: &Place) -> Result<(), Problem> {
    if written.steps.is_empty() {
        return Err(place.problem("a scenario needs `steps`"));
    }
    if written
        .skip
        .as_ref()
        .is_some_and(|reason| reason.trim().is_empty())
    {
        return Err(place.at("skip").problem("`skip` needs a reason"));
    }
    if let Some(profile) = &written.profile
        && !config.profiles.contains_key(profile)
    {
        let message = format!("the config has no profile `{profile}`");
        return Err(place
            .at("profile")
            .problem(message)
            .suggest(profile, config.profiles.keys()));
    }
    Ok(())
}

/// How many objects a written step is about. Neither a workload's Pod nor a command is one.
fn count_objects(steps: &[Step]) -> usize {
    let subjects = steps.iter().map(|step| &step.action.subject);
    subjects
        .filter(|subject| !matches!(subject, Subject::WorkloadPod | Subject::Command(_)))
        .count()
}
