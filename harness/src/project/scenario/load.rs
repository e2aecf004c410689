//! Reads a folder of scenarios, with the files that they name.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::{
    Action, Patch, Scenario, Step, Subject, User, Verb,
    written::{Fields, FromFile, WrittenScenario, WrittenStep},
};
use crate::{
    config::{Config, serde_name},
    input::{self, Document, Place, Problem, Problems, TextOr},
    manifest,
    object::Fields as _,
};

const VERBS: &str = "create, update, apply, patch, delete, deleteCollection or get";
/// Keeps a snapshot's file name well inside every file system's limit.
const LONGEST_NAME: usize = 80;

pub fn load(config: &Config, problems: &mut Problems) -> Vec<Scenario> {
    let folder = config.root.join(&config.scenarios);
    let files = input::files_in(&folder, &config.place.at("scenarios"), problems);
    let mut loader = Loader {
        problems,
        fixtures: HashMap::new(),
        folder: PathBuf::new(),
    };
    let mut scenarios = Vec::new();
    for file in files {
        let within = file
            .strip_prefix(&folder)
            .ok()
            .filter(|path| path.file_name().is_some());
        let stem = within
            .or(file.file_name().map(Path::new))
            .unwrap_or(&file)
            .with_extension("");
        scenarios.extend(loader.file(&file, &stem.to_string_lossy()));
    }
    let mut snapshots = HashMap::new();
    for scenario in &scenarios {
        // Some file systems ignore letter case.
        if let Some(first) = snapshots.insert(
            scenario.snapshot.to_string_lossy().to_lowercase(),
            &scenario.place,
        ) {
            let message = format!("this scenario and the one at {first} would share a snapshot");
            problems.add(
                scenario
                    .place
                    .problem(message)
                    .help("give one of them another `name`"),
            );
        }
    }
    scenarios
}

struct Loader<'a> {
    problems: &'a mut Problems,
    fixtures: HashMap<PathBuf, Vec<Value>>,
    /// Of the file that is being read.
    folder: PathBuf,
}

impl Loader<'_> {
    fn file(&mut self, file: &Path, stem: &str) -> Vec<Scenario> {
        file.parent().unwrap_or(file).clone_into(&mut self.folder);
        let documents = self
            .problems
            .keep(input::read(file))
            .unwrap_or_default()
            .into_iter()
            .flat_map(|document| {
                let Value::Array(items) = document.value else {
                    return vec![document];
                };
                items
                    .into_iter()
                    .enumerate()
                    .map(|(i, value)| Document {
                        value,
                        place: document.place.at(i),
                    })
                    .collect()
            });
        // Fixtures may lie among the scenarios.
        let is_fixture = |value: &Value| !value.kind().is_empty() && value.get("steps").is_none();
        let documents: Vec<_> = documents
            .filter(|document| !is_fixture(&document.value))
            .collect();
        let is_alone = documents.len() == 1;
        let mut scenarios = Vec::new();
        for (index, document) in documents.into_iter().enumerate() {
            let place = document.place.clone();
            let mistakes = self.problems.0.len();
            let Some(written) = input::typed::<WrittenScenario>(document, self.problems) else {
                continue;
            };
            if written.steps.is_empty() && self.problems.0.len() == mistakes {
                self.problems.add(place.problem("a scenario needs `steps`"));
            }
            let name = match slug(written.name.as_ref().unwrap_or(&written.description)) {
                _ if is_alone && written.name.is_none() => None,
                name if name.is_empty() => Some((index + 1).to_string()),
                name => Some(name),
            };
            let with_name = |glue: &str| {
                name.as_ref()
                    .map_or(stem.to_owned(), |name| format!("{stem}{glue}{name}"))
            };
            let (id, snapshot) = (with_name("/"), (with_name("__") + ".snap").into());
            scenarios.push(Scenario {
                id,
                snapshot,
                file: file.to_owned(),
                ..self.scenario(written, place)
            });
        }
        scenarios
    }

    fn scenario(&mut self, written: WrittenScenario, place: Place) -> Scenario {
        let WrittenScenario {
            description,
            namespace,
            serial,
            skip,
            profile,
            policies,
            given,
            steps,
            ..
        } = written;
        let mut scenario = Scenario {
            description,
            namespace,
            serial,
            skip,
            profile,
            policies,
            ..Scenario::default()
        };
        for (index, mut fields) in given.into_iter().enumerate() {
            let place = place.at("given").at(index);
            let bypass = fields.remove("bypass").unwrap_or(false.into());
            let bypass = input::typed(
                Document {
                    value: bypass,
                    place: place.at("bypass"),
                },
                self.problems,
            ) == Some(true);
            for object in self.objects(fields, &place) {
                let action = Action {
                    bypass,
                    ..Action::on(Verb::Create, Subject::Object(object))
                };
                scenario.given.push(Step {
                    action,
                    place: place.clone(),
                    ..Step::default()
                });
            }
        }
        let mut names = Vec::new();
        for (index, value) in steps.into_iter().enumerate() {
            let place = place.at("steps").at(index);
            let mistakes = self.problems.0.len();
            let written = input::typed::<WrittenStep>(
                Document {
                    value,
                    place: place.clone(),
                },
                self.problems,
            );
            let Some(written) = written else { continue };
            let name = written.name.clone();
            if self.problems.0.len() == mistakes {
                let step = self.step(written, &names, place);
                scenario.steps.extend(self.problems.keep(step));
            }
            names.extend(name);
        }
        Scenario { place, ..scenario }
    }

    fn step(
        &mut self,
        written: WrittenStep,
        earlier: &[String],
        place: Place,
    ) -> Result<Step, Problem> {
        let (whole, named) = (
            |fields: Option<_>| fields.map(TextOr::Long),
            |text: Option<_>| text.map(TextOr::Short),
        );
        let verbs = [
            (Verb::Create, whole(written.create)),
            (Verb::Update, written.update),
            (Verb::Apply, whole(written.apply)),
            (Verb::Patch, named(written.patch)),
            (Verb::Delete, named(written.delete)),
            (Verb::DeleteCollection, named(written.delete_collection)),
            (Verb::Get, named(written.get)),
        ];
        let mut verbs = verbs
            .into_iter()
            .filter_map(|(verb, subject)| Some((verb, subject?)));
        let (verb, subject) = verbs.next().ok_or_else(|| {
            place
                .problem("this step has no verb")
                .help(format_args!("use {VERBS}"))
        })?;
        if let Some((other, _)) = verbs.next() {
            let problem = place.at(serde_name(other)).problem(format_args!(
                "this step has both `{}` and `{}`",
                serde_name(verb),
                serde_name(other)
            ));
            return Err(problem.help("start each step with a dash"));
        }
        let at_verb = place.at(serde_name(verb));
        let subject = match subject {
            TextOr::Short(kind) if verb == Verb::DeleteCollection => Subject::Named {
                kind,
                name: String::new(),
            },
            TextOr::Short(text) if earlier.contains(&text) => Subject::Step(text),
            TextOr::Short(text) => match Subject::parse(&text) {
                Subject::Named { kind, name } if !kind.is_empty() && !name.is_empty() => {
                    Subject::Named { kind, name }
                }
                _ => {
                    let problem = at_verb.problem(format_args!(
                        "`{text}` is neither kind/name nor an earlier step's name"
                    ));
                    return Err(problem.suggest(&text, earlier));
                }
            },
            TextOr::Long(fields) => {
                let mut objects = self.objects(fields, &at_verb);
                if objects.len() > 1 {
                    return Err(
                        at_verb.problem("a step takes one object, but this file holds several")
                    );
                }
                Subject::Object(objects.pop().unwrap_or_default())
            }
        };

        let json = written
            .json
            .map(|operations| Patch::Json(operations.into()));
        let patches = [
            written.merge.map(|p| Patch::Merge(p.into())),
            written.strategic.map(|p| Patch::Strategic(p.into())),
            json,
        ];
        let mut patches: Vec<_> = patches.into_iter().flatten().collect();
        let is_edit =
            verb == Verb::Patch || (verb == Verb::Update && !matches!(subject, Subject::Object(_)));
        let user = written.r#as.map(|user| match user {
            TextOr::Short(user) => User {
                name: user,
                rbac: written.rbac,
                ..User::default()
            },
            TextOr::Long(user) => User {
                rbac: user.rbac || written.rbac,
                ..user
            },
        });
        let mistakes = [
            (
                is_edit && patches.len() != 1,
                "this step needs exactly one of `merge`, `strategic` and `json`",
            ),
            (
                !is_edit && !patches.is_empty(),
                "only `patch` and `update: kind/name` take a patch; beside `file`, indent `merge`",
            ),
            (
                verb == Verb::Update && matches!(patches[..], [Patch::Strategic(_)]),
                "only `patch` takes `strategic`",
            ),
            (
                written.selector.is_some() && verb != Verb::DeleteCollection,
                "only `deleteCollection` takes a `selector`",
            ),
            (written.dry_run && verb == Verb::Get, "`get` has no dry run"),
            (written.rbac && user.is_none(), "`rbac` needs `as`"),
        ];
        if let Some((_, mistake)) = mistakes.into_iter().find(|(is_made, _)| *is_made) {
            return Err(place.problem(mistake));
        }
        let WrittenStep {
            name,
            namespace,
            selector,
            dry_run,
            subresource,
            api_version,
            fault,
            settle,
            expect,
            ..
        } = written;
        let patch = patches.pop();
        let action = Action {
            verb,
            subject,
            patch,
            namespace,
            selector,
            dry_run,
            subresource,
            api_version,
            user,
            fault,
            bypass: false,
            field_validation: written.field_validation,
        };
        Ok(Step {
            name,
            action,
            settle,
            expect,
            place,
            ..Step::default()
        })
    }

    /// The object that is written here, or those of the file that is named here.
    fn objects(&mut self, fields: Fields, place: &Place) -> Vec<Value> {
        let is_file = fields.contains_key("file") && !fields.contains_key("kind");
        let document = Document {
            value: fields.into(),
            place: place.clone(),
        };
        if !is_file {
            return manifest::objects(vec![document], self.problems)
                .into_iter()
                .map(|document| document.value)
                .collect();
        }
        let Some(FromFile { file, merge }) = input::typed(document, self.problems) else {
            return Vec::new();
        };
        let path = self.folder.join(&file);
        if !path.is_file() {
            let problem = place
                .at("file")
                .problem(format_args!("there is no file {}", input::shown(&path)));
            self.problems
                .add(problem.help("paths are relative to the scenario's file"));
            return Vec::new();
        }
        let stored = self.fixtures.entry(path).or_insert_with_key(|path| {
            let documents = input::read(path).and_then(|documents| match documents.len() {
                0 => Err(place.at("file").problem("this file holds no object")),
                _ => Ok(documents),
            });
            let documents = self.problems.keep(documents).unwrap_or_default();
            manifest::objects(documents, self.problems)
                .into_iter()
                .map(|document| document.value)
                .collect()
        });
        let mut objects = stored.clone();
        if let Some(merge) = merge.map(Value::Object) {
            objects.retain_mut(|object| {
                json_patch::merge(object, &merge);
                self.problems
                    .keep(manifest::check_object(object, &place.at("merge")))
                    .is_some()
            });
        }
        objects
    }
}

fn slug(text: &str) -> String {
    let text = text.to_lowercase().replace(['\'', '’'], "");
    let words: Vec<_> = text
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    let slug = words.join("-");
    slug[..slug.floor_char_boundary(LONGEST_NAME)]
        .trim_end_matches('-')
        .to_owned()
}
