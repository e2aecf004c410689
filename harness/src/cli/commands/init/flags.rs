//! Recognises a server's flags by their names, which stand in quotes in its source.

/// A setting that the harness can pass, and the names that servers give its flag.
struct Setting {
    value: &'static str,
    /// The most specific name comes first, since a bare `port` may be another server's.
    names: &'static [&'static str],
}

const PORT: [Setting; 2] = [
    Setting {
        value: "{port}",
        names: &[
            "webhook-port",
            "webhook-server-port",
            "secure-port",
            "https-port",
            "port",
        ],
    },
    Setting {
        value: "127.0.0.1:{port}",
        names: &[
            "webhook-addr",
            "webhook-bind-address",
            "listen-address",
            "listen",
            "addr",
        ],
    },
];

const CERTIFICATES: [Setting; 3] = [
    Setting {
        value: "{certDir}",
        names: &[
            "webhook-cert-path",
            "webhook-cert-dir",
            "cert-dir",
            "certs-dir",
            "tls-dir",
        ],
    },
    Setting {
        value: "{certFile}",
        names: &[
            "tls-cert-file",
            "tlsCertFile",
            "tls-cert",
            "cert-file",
            "certfile",
            "cert",
        ],
    },
    Setting {
        value: "{keyFile}",
        names: &[
            "tls-private-key-file",
            "tls-key-file",
            "tlsKeyFile",
            "tls-key",
            "key-file",
            "keyfile",
            "key",
        ],
    },
];

/// A fixed port for either would keep two runs from going on at once.
const OTHER_PORTS: [Setting; 2] = [
    Setting {
        value: "127.0.0.1:{port:health}",
        names: &[
            "health-probe-bind-address",
            "health-probe-addr",
            "health-addr",
        ],
    },
    Setting {
        value: "0",
        names: &["metrics-bind-address", "metrics-addr"],
    },
];

impl Setting {
    /// Gives the argument that passes it, if the source declares one of its names.
    fn argument(&self, source: &str) -> Option<String> {
        let name = self.names.iter().find(|name| declares(source, name))?;
        Some(format!("--{name}={}", self.value))
    }
}

/// Tells whether a line of code, not a comment, gives this name to a library for flags.
fn declares(source: &str, name: &str) -> bool {
    let with_dashes = [format!("\"--{name}\""), format!("'--{name}'")];
    let bare = format!("\"{name}\"");
    let mut code = source
        .lines()
        .map(str::trim_start)
        .filter(|line| !line.starts_with(['/', '#']));
    code.any(|line| {
        // Go's libraries leave the dashes out, and a bare word may as well be a key in a log.
        let is_go_flag = ["Var(", "VarP(", "flag."]
            .iter()
            .any(|call| line.contains(call));
        with_dashes.iter().any(|quoted| line.contains(quoted))
            || (is_go_flag && line.contains(&bare))
    })
}

/// Gives the argument that tells the server its port.
pub fn port(source: &str) -> Option<String> {
    PORT.iter().find_map(|setting| setting.argument(source))
}

/// Gives the arguments that tell it where its certificate is.
pub fn certificates(source: &str) -> Vec<String> {
    CERTIFICATES
        .iter()
        .filter_map(|setting| setting.argument(source))
        .collect()
}

/// Gives the arguments that move its health checks and turn off its metrics.
pub fn other_ports(source: &str) -> Vec<String> {
    OTHER_PORTS
        .iter()
        .filter_map(|setting| setting.argument(source))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::{certificates, port};

    #[test]
    fn takes_a_declared_flag_and_neither_a_comment_nor_another_use_of_the_word() {
        let source = r#"
            flag.IntVar(&port, "port", 8443, "")
            // flag.StringVar(&certFile, "tlsCertFile", "", "")
            log.Info("loaded", "key", key)
            parser.add_argument('--cert')
        "#;
        assert_eq!(port(source).unwrap(), "--port={port}");
        assert_eq!(certificates(source), ["--cert={certFile}"]);
    }
}
