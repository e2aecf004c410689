//! Points hooks at the tap, and remembers where their authors meant them to lead.

use std::{
    collections::HashMap,
    io,
    sync::{Arc, Mutex},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::{
    destination::{Destination, ServiceReference},
    tap::{Endpoint, Listener, Route, Tap, Upstream},
};
use crate::{
    cluster::{self, barriers::Beacon},
    host::{pki::Authority, runtime::lock},
    k8s::registration::{Hook, Phase, hooks_of},
};

/// The name of the ExternalName Service that leads to the tap.
const TAP_SERVICE: &str = "admitkit-tap";

/// The open tap, as the API server reaches it.
pub struct Router {
    tap: Arc<Tap>,
    listener: Listener,
    /// The tap's authority, as a `caBundle`.
    bundle: String,
    /// The namespace of [`TAP_SERVICE`].
    namespace: String,
    /// Whether a hook's `service` stays a `service`. Some servers complete their registration only
    /// then, but not every API server can reach the tap so.
    uses_service: bool,
    /// Where each hook was last meant to lead, by its phase, owner and name.
    latest: Mutex<HashMap<(Phase, String, String), Destination>>,
}

impl Router {
    /// Opens a port of the tap, which hooks reach by URL at first. `namespace` is the run's own.
    pub fn open(
        tap: &Arc<Tap>,
        route: &cluster::Route,
        authority: &Authority,
        namespace: &str,
    ) -> io::Result<Self> {
        let alias = format!("{TAP_SERVICE}.{namespace}.svc");
        Ok(Self {
            tap: tap.clone(),
            listener: tap.listen(route, alias, authority)?,
            bundle: STANDARD.encode(authority.pem()),
            namespace: namespace.to_owned(),
            uses_service: false,
            latest: Mutex::default(),
        })
    }

    pub fn use_service(&mut self) {
        self.uses_service = true;
    }

    pub fn use_urls(&mut self) {
        self.uses_service = false;
    }

    /// The Service that must be stored before a hook can reach the tap, if one is used.
    pub fn service(&self) -> Option<Value> {
        self.uses_service.then(|| {
            json!({
                "apiVersion": "v1",
                "kind": "Service",
                "metadata": {"namespace": self.namespace, "name": TAP_SERVICE},
                "spec": {"type": "ExternalName", "externalName": self.listener.host},
            })
        })
    }

    /// Whether the API server has refused the tap's certificate.
    pub fn was_distrusted(&self) -> bool {
        self.listener.served.was_distrusted()
    }

    /// The `clientConfig` that leads to an endpoint: through the Service, if there is one.
    pub fn entrance(&self, endpoint: &Endpoint) -> Destination {
        if !self.uses_service {
            return self.entrance_by_url(endpoint);
        }
        let service = ServiceReference {
            namespace: self.namespace.clone(),
            name: TAP_SERVICE.to_owned(),
            path: Some(format!("{}{}", self.listener.prefix, endpoint.path())),
            port: self.listener.served.port,
        };
        Destination {
            url: None,
            service: Some(service),
            ca_bundle: Some(self.bundle.clone()),
        }
    }

    pub fn entrance_by_url(&self, endpoint: &Endpoint) -> Destination {
        Destination {
            url: Some(format!("{}{}", self.listener.base, endpoint.path())),
            service: None,
            ca_bundle: Some(self.bundle.clone()),
        }
    }

    /// Points one of an object's hooks at the tap, which will pass its calls to `upstream`.
    /// The hook must have been read after [`Self::unroute`].
    pub fn route(&self, object: &mut Value, hook: &Hook, upstream: &Arc<Upstream>) {
        let meant = Destination::of(hook);
        let endpoint = self
            .tap
            .add_route(Route::new(hook, meant.clone()), upstream);
        let entrance = match meant.service {
            Some(_) => self.entrance(&endpoint),
            None => self.entrance_by_url(&endpoint),
        };
        lock(&self.latest).insert(key(hook), meant);
        set_client_config(object, hook, &entrance);
    }

    /// Gives an object's hooks the `clientConfig` that they would have with no harness.
    pub fn unroute(&self, object: &mut Value) {
        // An object that cannot be read was never routed.
        for hook in hooks_of(object).unwrap_or_default() {
            let written = Destination::of(&hook);
            let earlier = match self.route_of(&written) {
                Some((_, route)) => Some(route.destination.clone()),
                None => lock(&self.latest).get(&key(&hook)).cloned(),
            };
            if let Some(earlier) = earlier {
                let meant = self.restore(written.clone(), earlier);
                if meant != written {
                    set_client_config(object, &hook, &meant);
                }
            }
        }
    }

    /// Why a stored hook's calls would not reach the tap, if they would not.
    pub fn escape(&self, stored: &Hook) -> Option<&'static str> {
        let written = Destination::of(stored);
        let Some((endpoint, _)) = self.route_of(&written) else {
            return Some("its clientConfig has been replaced");
        };
        if written.ca_bundle.as_ref() != Some(&self.bundle) {
            return Some("its caBundle has been overwritten");
        }
        let is_intact =
            written == self.entrance(&endpoint) || written == self.entrance_by_url(&endpoint);
        (!is_intact).then_some("its clientConfig has been changed")
    }

    /// The route that a `clientConfig` names in its path.
    fn route_of(&self, written: &Destination) -> Option<(Endpoint, Arc<Route>)> {
        let endpoint = self.tap.endpoint_at(written.address()?.path())?;
        let Endpoint::Hook(id) = endpoint else {
            return None;
        };
        Some((endpoint, self.tap.route(id)?.0))
    }

    /// A server reads its routed registration, changes some fields and writes it back. Each field
    /// that is still the tap's means what it meant `earlier`.
    fn restore(&self, written: Destination, earlier: Destination) -> Destination {
        let has_taps_path = self.route_of(&written).is_some();
        let mut meant = written;
        if meant.ca_bundle.as_ref() == Some(&self.bundle) {
            meant.ca_bundle = earlier.ca_bundle;
        }
        if meant.url.is_some() && has_taps_path {
            meant.url = earlier.url;
            meant.service = earlier.service;
        } else if let (Some(service), Some(earlier)) = (&mut meant.service, earlier.service) {
            if service.namespace == self.namespace {
                service.namespace = earlier.namespace;
            }
            if service.name == TAP_SERVICE {
                service.name = earlier.name;
            }
            if service.port == self.listener.served.port {
                service.port = earlier.port;
            }
            if has_taps_path {
                service.path = earlier.path;
            }
        }
        meant
    }
}

impl Beacon for Router {
    /// A marker goes through the Service, so that its proof covers the cache of Services too.
    fn client_config(&self, name: &str) -> Value {
        json!(self.entrance(&Endpoint::Marker(name.to_owned())))
    }

    fn has_seen(&self, name: &str) -> bool {
        self.tap.has_seen(name)
    }
}

fn key(hook: &Hook) -> (Phase, String, String) {
    (hook.phase, hook.owner.clone(), hook.name.clone())
}

fn set_client_config(object: &mut Value, hook: &Hook, destination: &Destination) {
    if let Some(Value::Object(declaration)) = object.pointer_mut(&hook.pointer) {
        declaration.insert("clientConfig".into(), json!(destination));
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    struct Bench {
        router: Router,
        upstream: Arc<Upstream>,
    }

    impl Bench {
        fn by_url() -> Self {
            let route = cluster::Route {
                listen: Ipv4Addr::LOCALHOST.into(),
                host: "127.0.0.1".into(),
            };
            Self {
                router: Router::open(&Tap::new(), &route, &Authority::new().unwrap(), "run")
                    .unwrap(),
                upstream: Arc::new(Upstream::new(None)),
            }
        }

        fn by_service() -> Self {
            let mut bench = Self::by_url();
            bench.router.use_service();
            bench
        }

        fn meant(&self, mut object: Value) -> Value {
            self.router.unroute(&mut object);
            object
        }

        fn routed(&self, object: Value) -> Value {
            let mut object = self.meant(object);
            let hook = hooks_of(&object).unwrap().remove(0);
            self.router.route(&mut object, &hook, &self.upstream);
            object
        }

        fn escape(&self, stored: &Value) -> Option<&'static str> {
            self.router.escape(&hooks_of(stored).unwrap()[0])
        }
    }

    fn registration(path: &str) -> Value {
        let service = json!({"namespace": "n", "name": "s", "port": 443, "path": path});
        json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": "r"},
            "webhooks": [{"name": "h", "clientConfig": {"service": service}}],
        })
    }

    fn config(object: &mut Value) -> &mut Value {
        &mut object["webhooks"][0]["clientConfig"]
    }

    #[test]
    fn routing_twice_changes_nothing_and_can_be_undone() {
        for bench in [Bench::by_url(), Bench::by_service()] {
            let routed = bench.routed(registration("/a"));
            assert_eq!(bench.escape(&routed), None);
            assert_eq!(bench.routed(routed.clone()), routed);
            assert_eq!(bench.routed(registration("/a")), routed);
            // An older version keeps its meaning, since undo may put it back.
            assert_ne!(bench.routed(registration("/b")), routed);
            assert_eq!(bench.meant(routed), registration("/a"));
        }
    }

    #[test]
    fn a_server_may_change_single_fields_of_what_is_stored() {
        let bench = Bench::by_service();
        let mut stored = bench.routed(registration("/a"));
        config(&mut stored)["caBundle"] = "b3du".into();
        assert_eq!(
            bench.escape(&stored),
            Some("its caBundle has been overwritten")
        );
        let mut stored = bench.routed(stored);
        config(&mut stored)["service"]["path"] = "/b".into();
        assert_eq!(
            bench.escape(&stored),
            Some("its clientConfig has been replaced")
        );

        let mut expected = registration("/b");
        config(&mut expected)["caBundle"] = "b3du".into();
        assert_eq!(bench.meant(bench.routed(stored)), expected);
    }
}
