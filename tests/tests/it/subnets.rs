//! A Subnet's delete sees its children as they are now.

use admitkit::Result;
use admitkit_tests::{fill, ipam, project, send};
use serde_json::{Value, json};

#[tokio::test]
async fn a_delete_sees_a_child_that_finished_an_instant_ago_on_the_last_page() -> Result<()> {
    let environment = project().start().await?;
    let (namespace, client) = (environment.namespace().await?, environment.client().await?);
    namespace
        .create(&ipam("Subnet", "a", &json!({"cidr": "10.0.0.0/8"})))
        .await?
        .assert_allowed();
    let collection = |plural| {
        format!(
            "/apis/ipam.metal.ironcore.dev/v1alpha1/namespaces/{}/{plural}",
            namespace.name()
        )
    };
    let ips = (0..1100).map(|number| {
        ipam(
            "IP",
            &format!("ip-{number:04}"),
            &json!({"subnet": {"name": "a"}}),
        )
    });
    fill(&client, &collection("ips"), ips).await.unwrap();

    // The plain client leaves no time between the two requests.
    for state in ["Finished", "Failed"].repeat(5) {
        send(
            &client,
            "PATCH",
            &collection("ips/ip-1099/status"),
            &json!({"status": {"state": state}}),
        )
        .await
        .unwrap();
        match send(
            &client,
            "DELETE",
            &collection("subnets/a?dryRun=All"),
            &Value::Null,
        )
        .await
        {
            Err(kube::Error::Api(status)) if state == "Finished" => {
                assert!(
                    status.code == 422 && status.message.ends_with("Subnet is still in use by IPs"),
                    "{status:?}"
                );
            }
            result => assert!(result.is_ok() && state == "Failed", "{state}: {result:?}"),
        }
    }
    Ok(())
}

#[tokio::test]
async fn an_admin_extends_the_consumers_that_may_be_read() -> Result<()> {
    let environment = project().start().await?;
    let namespace = environment.namespace().await?;
    let spec = json!({"cidr": "10.0.0.0/8", "consumer": {"apiVersion": "v1", "kind": "Secret", "name": "gone"}});
    namespace
        .create(&ipam("Subnet", "a", &spec))
        .await?
        .assert_allowed();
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
