//! `admitkit schema`.

use schemars::generate::SchemaSettings;

use crate::{
    cli::{arguments::GlobalArgs, exit::Exit, report::print_document},
    findings::waivers,
    project::{config::Config, scenario::WrittenScenario},
};

/// Prints a JSON Schema, for editors
#[derive(clap::Args)]
pub struct Args {
    /// Of which file
    of: FileKind,
}

/// The files that users write.
#[derive(Clone, Copy, clap::ValueEnum)]
enum FileKind {
    Config,
    Scenario,
}

/// Prints the schema.
pub async fn run(_: &GlobalArgs, args: &Args) -> Result<Exit, Exit> {
    // Draft 7 is the one that editors support best.
    let generator = SchemaSettings::draft07().into_generator();
    let schema = match args.of {
        FileKind::Config => generator.into_root_schema_for::<Config>(),
        FileKind::Scenario => generator.into_root_schema_for::<WrittenScenario>(),
    };
    let mut schema = schema.to_value();
    // The config holds a check's name as text, since only the audit and the fuzzer know theirs.
    if let Some(check) = schema.pointer_mut("/definitions/Waiver/properties/check") {
        check["enum"] = waivers::waivable().into();
    }
    // The order of keys would otherwise depend on the features that serde_json was built with.
    schema.sort_all_objects();
    print_document(format!("{schema:#}\n"))?;
    Ok(Exit::Passed)
}
