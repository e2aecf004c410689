//! Every scenario of the five kinds, as a named test.

fn main() -> std::process::ExitCode {
    admitkit::Environment::builder()
        .config("../admitkit.yaml")
        .run_scenarios()
}
