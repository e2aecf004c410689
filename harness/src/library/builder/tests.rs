//! What a builder's calls add up to, with nothing started.

use std::io::Write;

use axum::Router;
use tempfile::NamedTempFile;

use super::*;

const TWO_WEBHOOKS: &str = "
manifests: deploy
webhooks:
  - {command: [one, '{port}'], service: one}
  - {command: [two, '{port}'], service: two}
";

fn file(text: &str) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(text.as_bytes()).unwrap();
    file
}

#[test]
fn a_call_gets_the_checks_of_its_key() {
    let builder = Builder::default()
        .mask("Secret", "spec/key")
        .set("/controlers", true);
    let problems = builder.resolve().unwrap_err().to_string();
    assert!(
        problems.contains("a path is a JSON Pointer, such as /spec/key"),
        "{problems}"
    );
    assert!(
        problems.contains("did you mean `controllers`?"),
        "{problems}"
    );
}

#[test]
fn a_config_file_keeps_the_calls_before_it() {
    let file = file(TWO_WEBHOOKS);
    let builder = Builder::default()
        .manifests("more")
        .controllers()
        .config(file.path());
    let config = builder.resolve().unwrap();
    assert!(config.controllers);
    assert_eq!(config.manifests.0.len(), 2);
    assert_eq!(config.webhooks.len(), 2);
}

#[test]
fn a_setting_of_one_webhook_keeps_the_others() {
    let (file, three) = (file(TWO_WEBHOOKS), NonZeroUsize::new(3).unwrap());
    let builder = Builder::default().config(file.path()).replicas(three);
    let builder = builder.webhook(1).serve(|_| Router::new());
    let [first, second] = &builder.resolve().unwrap().webhooks[..] else {
        panic!("there are no longer two webhooks");
    };
    assert_eq!((first.replicas, first.in_process), (Some(three), false));
    assert!(second.in_process && second.command.is_empty());
    assert_eq!(second.service.0, ["two"]);
}

#[test]
fn callers_share_only_what_is_known_to_be_the_same() {
    fn key(make: impl FnOnce(kube::Client) -> Router + Send + 'static) -> Option<SharingKey> {
        Builder::default()
            .serve(make)
            .sharing_key(Location::caller())
    }
    fn strict(_: kube::Client) -> Router {
        Router::new()
    }
    assert!(key(strict).is_some() && key(strict) == key(strict));
    assert!(key(strict) != key(|_| Router::new()));

    let router = Router::new();
    assert!(key(move |_| router).is_none());
    assert!(key(strict as fn(kube::Client) -> Router).is_none());
}
