//! Users' files: reading them, finding a place in them, and saying what is wrong there.

mod excerpt;
mod files;
mod hint;
mod locate;
mod parallel;
mod place;
mod problem;
mod shorthand;
mod split;
mod suggest;
mod typed;
mod value;
mod yaml;

pub(crate) use self::{
    files::{
        Document, LARGEST_FILE, all_files_in, bounded, files_in, is_data_file, parse, parse_own,
        read, read_all, read_own, shown,
    },
    place::Place,
    problem::{Problem, Problems},
    shorthand::{OneOrMany, Text, TextOr},
    suggest::{nearest, suggestion},
    typed::typed,
};
