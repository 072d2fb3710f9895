//! What a mirror promises, against the model's API server alone.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use stage::manifests::{With, pod, service};
use tokio::time::sleep;

use super::model::{self, Caller, NAMESPACE, Server};
use super::play::in_virtual_time;
use crate::engine::cluster::{Cache, Cluster};
use crate::engine::{Driver, Outcome, Progress, Propagation, View, Write};
use crate::labels::Selector;
use crate::object::{Kind, Object};

const OTHER: Caller = Caller::named("other");

struct Process {
    server: Arc<Server>,
    cluster: Cluster,
}

impl Process {
    fn behind_by(milliseconds: u64) -> Self {
        let server = Server::start(0, false, false);
        *server.mirror_lag.lock().unwrap() = (None, Duration::from_millis(milliseconds));
        let client = model::connect(&server, Arc::new(|_, _| None));
        let cluster =
            Cluster { cache: Cache::with_mirrors(client.clone()), ..Cluster::new(&client, NAMESPACE) };
        Self { server, cluster }
    }

    /// With the requests that it took.
    async fn count(&self, step: impl Fn(&View) -> Progress<usize>) -> (usize, usize) {
        let earlier = *self.server.requests.lock().unwrap();
        let Ok(Outcome::Done(count)) = Driver::new(&self.cluster).mirrored().ask(step).await else {
            panic!()
        };
        (count, *self.server.requests.lock().unwrap() - earlier)
    }
}

fn services(view: &View) -> Progress<usize> {
    Ok(view.list(Kind::Service, Selector::everything())?.len())
}

#[test]
fn it_never_lacks_an_own_write_however_late_its_watch_is() {
    for (lag, requests) in [(0, 0), (200, 0), (3000, 1)] {
        in_virtual_time(async {
            let process = Process::behind_by(lag);
            assert_eq!(process.count(services).await.0, 0);
            let web = Write::create(Object::new(Kind::Service, service("web", "app=web")));
            let web = process.cluster.write(&web).await.unwrap();
            assert_eq!(process.count(services).await, (1, requests), "{lag} ms");
            process.cluster.write(&Write::delete(&web, Propagation::Background)).await.unwrap();
            assert_eq!(process.count(services).await, (0, requests), "{lag} ms");
        });
    }
}

#[test]
fn what_was_confirmed_is_never_lacking_again_and_a_watch_that_hangs_misleads_for_ten_seconds() {
    in_virtual_time(async {
        let process = Process::behind_by(3_600_000);
        let confirmed = |view: &View| services(view).and_then(|count| view.confirm("").map(|()| count));
        process.count(services).await;
        process.server.create(OTHER, service("one", "app=web")).await.unwrap();
        assert_eq!(process.count(services).await.0, 0);
        sleep(Duration::from_secs(10)).await;
        assert_eq!(process.count(services).await.0, 1);
        process.server.create(OTHER, service("two", "app=web")).await.unwrap();
        assert_eq!([process.count(confirmed).await.0, process.count(services).await.0], [2, 2]);
    });
}

#[test]
fn the_pods_of_a_large_namespace_are_not_kept() {
    in_virtual_time(async {
        let process = Process::behind_by(0);
        let own = |view: &View| Ok(view.pods(Selector::label("app", "web"))?.len());
        process.count(own).await;
        let bulk = json!({"metadata": {"annotations": {"bulk": "x".repeat(50_000)}}});
        for (names, requests) in [(0..50, 0), (50..100, 1)] {
            for n in names {
                process
                    .server
                    .create(OTHER, pod(&format!("p{n}"), "app=db").with(bulk.clone()))
                    .await
                    .unwrap();
            }
            sleep(Duration::from_millis(10)).await;
            assert_eq!(process.count(own).await, (0, requests));
        }
    });
}
