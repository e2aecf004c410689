//! The `admitkit` binary.

fn main() -> std::process::ExitCode {
    admitkit::cli::main()
}
