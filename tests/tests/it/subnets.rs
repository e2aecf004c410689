//! A Subnet's delete sees its children as they are now.

use admitkit::Result;
use admitkit_tests::{IPAM, collection, fill, ipam, ips, project, send};
use futures::future::join_all;
use serde_json::{Value, json};

#[tokio::test]
async fn deletes_see_a_child_that_finished_an_instant_ago_on_the_last_page() -> Result<()> {
    let environment = project().start().await?;
    let namespace = environment.namespace().await?;
    let client = environment.client().await?;
    namespace
        .create(&ipam("Subnet", "a", &json!({"cidr": "10.0.0.0/8"})))
        .await?
        .assert_allowed();
    let children = collection(IPAM, &namespace, "ips");
    fill(&client, &children, ips(1100)).await.unwrap();
    let last_child = format!("{children}/ip-01099/status");
    let dry_run = collection(IPAM, &namespace, "subnets") + "/a?dryRun=All";

    // The plain client leaves no time between the child's change and the burst of deletes.
    for state in ["Finished", "Failed"].repeat(3) {
        send(
            &client,
            "PATCH",
            &last_child,
            &json!({"status": {"state": state}}),
        )
        .await
        .unwrap();
        let deletes = (0..20).map(|_| send(&client, "DELETE", &dry_run, &Value::Null));
        for deleted in join_all(deletes).await {
            match (state, deleted) {
                ("Failed", Ok(_)) => {}
                ("Finished", Err(kube::Error::Api(status))) => {
                    assert_eq!(status.code, 422, "{status:?}");
                    assert!(status.message.ends_with("Subnet is still in use by IPs"));
                }
                unexpected => panic!("{unexpected:?}"),
            }
        }
    }
    Ok(())
}

#[tokio::test]
async fn an_admin_extends_the_consumers_that_may_be_read() -> Result<()> {
    let environment = project().start().await?;
    let namespace = environment.namespace().await?;
    let consumer = json!({"apiVersion": "v1", "kind": "Secret", "name": "gone"});
    let subnet = ipam(
        "Subnet",
        "a",
        &json!({"cidr": "10.0.0.0/8", "consumer": consumer}),
    );
    namespace.create(&subnet).await?.assert_allowed();
    namespace
        .delete("subnet/a")
        .await?
        .assert_denied("cannot get resource \"secrets\"");
    let role = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": {"name": "more", "labels": {"admitkit/aggregate-to-subnet-consumers": "true"}},
        "rules": [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}],
    });
    namespace.create(&role).await?.assert_allowed();
    namespace.delete("subnet/a").await?.assert_allowed();
    Ok(())
}
