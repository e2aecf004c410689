//! Groups the remarks on all objects by their cause.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    rc::Rc,
};

use super::{
    Visit,
    dump::{Dump, Entry},
    remark::{Effect, Remark},
};
use crate::{
    environment::{Environment, Error},
    findings::{cause::cause_of, finding::number_namesakes},
    host::runtime::lock,
    k8s::operation::Operation,
    project::source::Place,
    runner::event::{Case, Status},
    transcript::{Record, Redactor},
};

/// How many objects of a group a short listing names.
const NAMED_OBJECTS: usize = 5;
/// How many whole requests are kept, as examples for the reports.
const MOST_EXAMPLES: usize = 200;
/// A shorter name would be found in the middle of other words.
const SHORTEST_SOUGHT_NAME: usize = 3;

/// How many of a group's objects its message names. The report files always have them all.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Listing {
    Short,
    Whole,
}

/// What the remarks of one group share: their effect, who made them, and their cause.
type Key = (Effect, String, String);

pub(super) struct Summary<'a> {
    dump: &'a Dump,
    /// Each remark, with its object's position in the dump.
    remarks: Vec<(usize, Remark)>,
    /// For each cause, the request of the first object in the dump that has it.
    examples: HashMap<Key, (usize, Rc<Record>)>,
    /// How many objects of each kind were judged, and met no remark.
    untouched: BTreeMap<&'a str, usize>,
    judged: usize,
    /// How many objects no hook or policy is about. They serve only for lookups.
    only_stored: usize,
}

/// The objects with one cause.
struct Group<'a> {
    /// The remark on the first of them.
    text: String,
    example: Option<Rc<Record>>,
    operations: BTreeSet<Operation>,
    entries: Vec<&'a Entry>,
}

fn key(remark: &Remark, text: &str, entry: &Entry) -> Key {
    let mut text = text.to_owned();
    // Many messages name the object without quotes.
    for name in [&entry.name, &entry.namespace] {
        if name.len() >= SHORTEST_SOUGHT_NAME && remark.effect != Effect::Changed {
            let words = text.split_inclusive([' ', '/', ',', ':']);
            let others = words.filter(|word| word.trim_end_matches([' ', '/', ',', ':']) != name);
            text = others.collect();
        }
    }
    (remark.effect, remark.by.clone(), cause_of(&text))
}

impl<'a> Summary<'a> {
    pub fn new(dump: &'a Dump) -> Self {
        Self {
            dump,
            remarks: Vec::new(),
            examples: HashMap::new(),
            untouched: BTreeMap::new(),
            judged: 0,
            only_stored: 0,
        }
    }

    /// Takes the records out of a visit's remarks, so that memory does not grow with each object.
    pub fn take_examples(&mut self, visit: &mut Visit<'_>) {
        let index = visit.entry.index;
        for remark in &mut visit.remarks {
            let Some(record) = remark.record.take() else {
                continue;
            };
            let key = key(remark, &remark.text, visit.entry);
            let is_wanted = match self.examples.get(&key) {
                Some((kept, _)) => index < *kept,
                None => self.examples.len() < MOST_EXAMPLES,
            };
            if is_wanted {
                self.examples.insert(key, (index, record));
            }
        }
    }

    pub fn add(&mut self, mut visit: Visit<'a>) {
        self.take_examples(&mut visit);
        self.judged += usize::from(visit.is_judged);
        if visit.remarks.is_empty() && visit.is_judged {
            *self.untouched.entry(&visit.entry.kind).or_default() += 1;
        } else if visit.remarks.is_empty() {
            self.only_stored += 1;
        }
        let index = visit.entry.index;
        self.remarks
            .extend(visit.remarks.into_iter().map(|it| (index, it)));
    }

    /// Passes for the kinds with untouched objects, and then a case for each cause.
    pub fn into_cases(mut self, environment: &Environment, listing: Listing) -> Report {
        let file = environment.project.config.place.file();
        let mut cases = Vec::new();
        for (kind, count) in &self.untouched {
            let note = format!("{} allowed unchanged", objects(*count));
            cases.push(note_case(kind, Status::Passed, note, file));
        }
        if self.only_stored > 0 {
            let note = format!(
                "{} that no rule matches, stored for lookups",
                objects(self.only_stored)
            );
            cases.push(note_case("other kinds", Status::Skipped, note, file));
        }

        let mut redactor = lock(&environment.log_redactor).clone();
        for (_, example) in self.examples.values() {
            redactor.learn(example);
        }
        let mut groups = Vec::from_iter(self.groups(&redactor));
        // The gravest come last, where a terminal shows them.
        groups.sort_by_key(|((effect, ..), _)| std::cmp::Reverse(*effect));
        for ((effect, by, _), group) in groups {
            cases.push(group.into_case(effect, &by, &redactor, listing));
        }
        number_namesakes(&mut cases);
        let mut refusal = None;
        if self.judged == 0 {
            let message = "no hook, policy or CRD of the project is about any usable object";
            refusal = Some(Error::Input(Place::named(file).problem(message).into()));
        }
        Report { cases, refusal }
    }

    fn groups(&mut self, redactor: &Redactor) -> BTreeMap<Key, Group<'a>> {
        self.remarks.sort_by_key(|(index, _)| *index);
        let mut groups = BTreeMap::new();
        for (index, remark) in &self.remarks {
            let entry = &self.dump.entries[*index];
            let text = redactor.text(&remark.text);
            let group = groups.entry(key(remark, &text, entry)).or_insert_with(|| {
                let example = self.examples.get(&key(remark, &remark.text, entry));
                Group {
                    text,
                    example: example.map(|(_, record)| record.clone()),
                    operations: BTreeSet::new(),
                    entries: Vec::new(),
                }
            });
            group.operations.insert(remark.operation);
            if group.entries.last().is_none_or(|last| last.index != *index) {
                group.entries.push(entry);
            }
        }
        groups
    }
}

/// What a replay has to tell.
pub(crate) struct Report {
    pub cases: Vec<Case>,
    /// A replay in which nothing was judged proves nothing, and ends with this.
    pub refusal: Option<Error>,
}

fn note_case(id: &str, status: Status, note: String, file: &str) -> Case {
    Case {
        id: id.to_owned(),
        file: file.to_owned(),
        status,
        note: Some(note),
        ..Case::default()
    }
}

fn objects(count: usize) -> String {
    match count {
        1 => "1 object".to_owned(),
        _ => format!("{count} objects"),
    }
}

impl Group<'_> {
    fn into_case(self, effect: Effect, by: &str, redactor: &Redactor, listing: Listing) -> Case {
        let (status, id) = match effect {
            Effect::Broken => (Status::Failed, format!("broken by {by}")),
            Effect::Refused => (Status::Failed, format!("refused by {by}")),
            Effect::Warned => (Status::Advice, format!("warned by {by}")),
            Effect::Changed => (Status::Advice, format!("changed by {by}")),
            Effect::Unusable => (Status::Advice, "not replayed".to_owned()),
        };
        let operations: Vec<_> = self.operations.iter().map(|it| it.as_str()).collect();
        let count = objects(self.entries.len());
        let mut lines = vec![match effect {
            Effect::Unusable => format!("{count}: {}", self.text),
            _ => format!(
                "{count}, on {}: {}",
                operations.join(" and ").to_lowercase(),
                self.text
            ),
        }];

        let titles: Vec<_> = self.entries.iter().map(|entry| entry.title()).collect();
        let named = match listing {
            Listing::Short => NAMED_OBJECTS,
            Listing::Whole => titles.len(),
        };
        lines.extend(titles.iter().take(named).map(|title| format!("  {title}")));
        if titles.len() > named {
            let more = titles.len() - named;
            lines.push(format!(
                "  and {more} more, which --verbose and the reports list"
            ));
        }
        let problem = self.entries[0].problem(&lines.join("\n"));
        Case {
            id,
            file: problem.file.clone(),
            description: titles.join(", "),
            status,
            failure: Some(problem),
            steps: Vec::from_iter(self.example.map(|record| redactor.redact(&record))),
            ..Case::default()
        }
    }
}
