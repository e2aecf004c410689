//! Protocols, certificates and shutdown, with the real binary.

use futures::future::join_all;
use reqwest::{Identity, Version, tls};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::{
    authority::{Authority, Issued, mount},
    binary::Server,
    requests::{VALIDATE_GCP, empty_create},
};

/// The certificate that a new connection gets.
async fn served_certificate(server: &Server) -> Vec<u8> {
    let response = server.ask(server.client()).await.unwrap();
    let handshake = response.extensions().get::<tls::TlsInfo>().unwrap();
    handshake.peer_certificate().unwrap().to_vec()
}

#[tokio::test]
async fn speaks_both_versions_of_tls_and_of_http() {
    let server = Server::start(&[]).await;
    for version in [tls::Version::TLS_1_2, tls::Version::TLS_1_3] {
        for (client, expected) in [
            (server.client(), Version::HTTP_2),
            (server.client().http1_only(), Version::HTTP_11),
        ] {
            let client = client.tls_version_min(version).tls_version_max(version);
            assert_eq!(server.ask(client).await.unwrap().version(), expected);
        }
    }
}

#[tokio::test]
async fn serves_each_rotated_certificate_with_no_failed_request() {
    let server = Server::start(&[]).await;
    let rotations = async {
        for _ in 0..20 {
            let issued = server.authority.issue("server", 2101);
            mount(server.folder.path(), &issued.pem, &issued.key_pem);
            assert_eq!(served_certificate(&server).await, *issued.der);
        }
    };
    let bystanders = join_all((0..4).map(async |_| {
        for _ in 0..20 {
            served_certificate(&server).await;
        }
    }));
    tokio::join!(rotations, bystanders);

    let metrics = server.get("/metrics").await.text().await.unwrap();
    let labels = r#"kind="GCPManagedCluster",hook="validate",operation="create",verdict="allowed""#;
    assert!(
        metrics.contains(&format!("reviews_total{{{labels}}} 100\n")),
        "{metrics}"
    );
    assert!(
        metrics.contains("certificate_expiry_timestamp_seconds 4133980800\n"),
        "{metrics}"
    );
}

#[tokio::test]
async fn keeps_the_old_certificate_over_a_bad_one() {
    let mut server = Server::start(&[]).await;
    let old = served_certificate(&server).await;
    let [good, other, expired] = [2101, 2101, 2001].map(|year| server.authority.issue("a", year));
    for (certificate, key, cause) in [
        ("", &good.key_pem, "no X.509"),
        (&good.pem, &other.key_pem, "no usable pair"),
        (&expired.pem, &expired.key_pem, "expired"),
    ] {
        mount(server.folder.path(), certificate, key);
        assert_eq!(served_certificate(&server).await, old);
        let complaint = server.logged("keeping the old certificate").await;
        assert!(
            complaint["error"].as_str().unwrap().contains(cause),
            "{complaint}"
        );
    }
}

#[tokio::test]
async fn can_take_reviews_from_the_api_server_alone() {
    let server = Server::start(&["--client-ca-file=ca.crt", "--client-names=api,other"]).await;
    assert!(server.ask(server.client()).await.is_err());
    for (Issued { pem, key_pem, .. }, is_admitted) in [
        (server.authority.issue("api", 2100), true),
        (server.authority.issue("tenant", 2100), false),
        (server.authority.issue("api", 2001), false),
        (Authority::new().issue("api", 2100), false),
    ] {
        let identity = Identity::from_pem((pem + &key_pem).as_bytes()).unwrap();
        assert_eq!(
            server.ask(server.client().identity(identity)).await.is_ok(),
            is_admitted
        );
    }
    assert_eq!(server.get("/readyz").await.status(), 200);
}

#[tokio::test]
async fn goes_on_serving_while_it_drains() {
    let mut server = Server::start(&["--drain-seconds=100"]).await;
    let before = server.ask(server.client().http1_only()).await.unwrap();
    assert_eq!(before.headers().get("connection"), None);
    server.terminate();
    server.logged("draining").await;
    assert_eq!(server.get("/readyz").await.status(), 503);
    let during = server.ask(server.client().http1_only()).await.unwrap();
    assert_eq!(during.headers()["connection"], "close");
}

#[tokio::test]
async fn finishes_a_review_that_is_under_way_and_waits_for_no_silent_client() {
    let mut server = Server::start(&["--drain-seconds=0"]).await;
    let _silent = server.connect("h2").await;
    let mut stream = BufReader::new(server.connect("http/1.1").await).lines();
    let body = empty_create().to_string();
    let head = format!(
        "POST {VALIDATE_GCP} HTTP/1.1\r\nContent-Type: application/json\r\n\
         Content-Length: {}\r\nExpect: 100-continue\r\n\r\n",
        body.len()
    );
    stream.get_mut().write_all(head.as_bytes()).await.unwrap();
    assert_eq!(
        stream.next_line().await.unwrap().unwrap(),
        "HTTP/1.1 100 Continue"
    );
    server.terminate();
    server.logged("closing").await;

    stream.get_mut().write_all(body.as_bytes()).await.unwrap();
    assert_eq!(stream.next_line().await.unwrap().unwrap(), "");
    assert_eq!(
        stream.next_line().await.unwrap().unwrap(),
        "HTTP/1.1 200 OK"
    );
    server.logged("every connection has ended").await;
    assert!(server.process.wait().await.unwrap().success());
}
