use admitkit::{Environment, Fault};
use serde_json::{Value, json};
use widget_webhook::router;

fn widget(label: &str) -> Value {
    let metadata = json!({"name": "a", "labels": {label: "yes"}});
    json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": metadata})
}

#[tokio::test]
async fn rejects_a_forbidden_label() -> admitkit::Result<()> {
    let env = Environment::builder()
        .manifests("deploy")
        .serve(|_client| router())
        .start()
        .await?;
    let step = env.namespace().await?.create(&widget("forbidden")).await?;
    step.assert_denied("forbidden label");
    insta::assert_snapshot!(step.transcript());
    Ok(())
}

/// The tests below share one control plane, though each has a runtime of its own.
async fn namespace() -> admitkit::Result<admitkit::Namespace> {
    Environment::builder()
        .manifests("deploy")
        .serve(|_client| router())
        .start_shared()
        .await?
        .namespace()
        .await
}

#[tokio::test]
async fn rejects_the_label_later_too() -> admitkit::Result<()> {
    let namespace = namespace().await?;
    namespace.create(&widget("fine")).await?.assert_allowed();
    namespace
        .patch(
            "widget/a",
            json!({"metadata": {"labels": {"forbidden": "yes"}}}),
        )
        .await?
        .assert_denied("forbidden");
    Ok(())
}

#[tokio::test]
async fn fails_closed() -> admitkit::Result<()> {
    let step = namespace()
        .await?
        .create(&widget("fine"))
        .fault("labels.widget.example.com", Fault::Drop)
        .await?;
    step.assert_failed("the connection failed");
    Ok(())
}
