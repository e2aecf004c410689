fn main() -> std::process::ExitCode {
    admitkit::Environment::builder()
        .manifests("deploy")
        .serve(|_client| widget_webhook::router())
        .run_scenarios()
}
