//! No client can use up the server's descriptors or its memory.

use futures::future::join_all;
use http::StatusCode;
use tokio::net::TcpStream;

use crate::{
    binary::{DESCRIPTORS, Server},
    requests::{VALIDATE_GCP, empty_create},
};

#[tokio::test]
async fn idle_connections_make_room_for_reviews_and_probes() {
    let server = Server::start(&[]).await;
    let mut idle = Vec::new();
    for _ in 0..DESCRIPTORS {
        idle.push(server.connect("h2").await);
    }
    let _plain = join_all((0..DESCRIPTORS).map(|_| TcpStream::connect(&server.operations))).await;
    assert!(server.ask(server.client()).await.is_ok());
    assert_eq!(server.get("/healthz").await.status(), 200);
}

#[tokio::test]
async fn answers_that_are_never_read_count_as_streams() {
    const MOST_STREAMS: usize = 768;
    let server = Server::start(&[]).await;
    let mut unread = Vec::new();
    let mut turned_away = 0;
    for _ in 0..8 {
        // With this window, an answer stays in the server until its client reads it.
        let client = server.client().http2_initial_stream_window_size(1);
        let client = client.http2_prior_knowledge().build().unwrap();
        for _ in 0..100 {
            let review = empty_create().to_string();
            match server.post(&client, VALIDATE_GCP, review).await {
                Ok(answer) => unread.push(answer),
                Err(error) => {
                    assert_eq!(error.status(), Some(StatusCode::SERVICE_UNAVAILABLE));
                    turned_away += 1;
                }
            }
        }
    }
    assert_eq!((unread.len(), turned_away), (MOST_STREAMS, 32));
    assert!(server.ask(server.client().http1_only()).await.is_ok());
}

#[cfg(target_os = "linux")]
mod memory {
    use serde_json::{Value, json};
    use tokio::io::AsyncWriteExt;

    use super::*;
    use crate::requests::{VALIDATE_MACHINES, review};

    const LIMIT_MIB: u64 = 128;

    fn peak_mib(server: &Server) -> u64 {
        let path = format!("/proc/{}/status", server.process.id().unwrap());
        let status = std::fs::read_to_string(path).unwrap();
        let peak = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))
            .unwrap();
        peak.trim_end_matches("kB").trim().parse::<u64>().unwrap() >> 10
    }

    /// A create in whose spec `"LIST"` stands for a list that repeats `item` to about 3 MB.
    fn with_long_list(spec: &Value, item: &str) -> String {
        let list = format!("[{}]", vec![item; 3_000_000 / (item.len() + 1)].join(","));
        let review = review("CREATE", &json!({"spec": spec}), &Value::Null);
        review.to_string().replace(r#""LIST""#, &list)
    }

    #[tokio::test]
    async fn stays_low_with_objects_of_countless_small_parts() {
        let server = Server::start(&[]).await;
        let client = server.client().http1_only().build().unwrap();
        let cases = [
            (
                VALIDATE_GCP,
                json!({"network": null, "unread": "LIST"}),
                r#"{"":0}"#,
            ),
            (VALIDATE_GCP, json!({"network": {"subnets": "LIST"}}), "{}"),
            (
                VALIDATE_MACHINES,
                json!({"selector": {"matchExpressions": "LIST"}}),
                "{}",
            ),
            (
                VALIDATE_MACHINES,
                json!({"strategy": {"rollingUpdate": {"maxSurge": "LIST"}}}),
                r#"{"":0}"#,
            ),
        ];
        for (path, spec, item) in cases {
            server
                .post(&client, path, with_long_list(&spec, item))
                .await
                .unwrap();
            assert!(
                peak_mib(&server) < LIMIT_MIB / 2,
                "{spec}: {} MiB",
                peak_mib(&server)
            );
        }
    }

    #[tokio::test]
    async fn stays_low_with_texts_that_grow_when_they_are_quoted() {
        let server = Server::start(&[]).await;
        let client = server.client().http1_only().build().unwrap();
        // JSON has this letter as it is, and Rust quotes it as `\u{7f}`.
        let text = "\x7f".repeat(7_000_000);
        for object in [
            json!({"metadata": {"name": text}, "spec": {"clusterName": "changed"}}),
            json!({"spec": {"selector": {"matchExpressions": text}}}),
        ] {
            let review = review("UPDATE", &object, &json!({})).to_string();
            server
                .post(&client, VALIDATE_MACHINES, review)
                .await
                .unwrap();
            let peak = peak_mib(&server);
            assert!(peak < LIMIT_MIB / 2, "{peak} MiB");
        }
    }

    #[tokio::test]
    async fn stays_low_with_many_unfinished_bodies() {
        const SIZE: usize = 7 << 20;
        let server = Server::start(&[]).await;
        // Each is turned away after most of a second without a turn, which ends its upload.
        let head = format!(
            "POST {VALIDATE_GCP}?timeout=1s HTTP/1.1\r\nContent-Type: application/json\r\n\
             Content-Length: {SIZE}\r\n\r\n"
        );
        let request = head + &" ".repeat(SIZE - 1);
        let uploads = (0..30).map(async |_| {
            let mut stream = server.connect("http/1.1").await;
            stream.write_all(request.as_bytes()).await.map(|()| stream)
        });
        let _unfinished = join_all(uploads).await;
        assert!(server.ask(server.client()).await.is_ok());
        assert!(
            peak_mib(&server) < LIMIT_MIB / 2,
            "{} MiB",
            peak_mib(&server)
        );
    }
}
