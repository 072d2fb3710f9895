//! Reads the objects of the kinds that no migration edits, for a plan to look through.

use std::time::Duration;

use futures::{StreamExt, stream};

use crate::dependents::search;
use crate::engine::cluster::{Cluster, Failure};
use crate::labels::Selector;
use crate::object::{Kind, Object};

const PATIENCE: Duration = Duration::from_secs(5);
const WIDTH: usize = 16;

pub struct OtherKinds {
    pub kinds: Vec<Kind>,
    pub objects: Vec<Object>,
    /// The resources that we may not list, or that did not answer in time.
    pub unread: Vec<String>,
}

pub async fn other_kinds(cluster: &Cluster) -> Result<OtherKinds, Failure> {
    let (kinds, everything) = (search::kinds(&*cluster.directory().await?), Selector::everything());
    let lists = stream::iter(kinds.clone()).map(async |kind| {
        (
            kind,
            tokio::time::timeout(PATIENCE, cluster.list(kind, Some(&cluster.namespace), &everything)).await,
        )
    });
    let mut found = OtherKinds { kinds, objects: Vec::new(), unread: Vec::new() };
    for (kind, listed) in lists.buffered(WIDTH).collect::<Vec<_>>().await {
        match listed {
            Ok(Ok(objects)) => found.objects.extend(objects),
            _ => found.unread.push(kind.resource()),
        }
    }
    Ok(found)
}
