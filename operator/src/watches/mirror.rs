//! The objects of one kind, from any number of watches. A reflector takes only one, as each of its
//! listings replaces the whole store.

use std::collections::HashSet;
use std::ops::Deref;
use std::sync::Arc;

use futures_util::{Stream, StreamExt};
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::watcher::{self, Event};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::Watched;

#[derive(Clone)]
pub struct Mirror<K: Watched> {
    store: Store<K>,
    writer: Arc<Mutex<Writer<K>>>,
}

impl<K: Watched> Default for Mirror<K> {
    fn default() -> Self {
        let mut writer = Writer::default();
        // Or whoever waits for the store's first listing would wait for ever.
        writer.apply_watcher_event(&Event::InitDone);
        Self { store: writer.as_reader(), writer: Arc::new(Mutex::new(writer)) }
    }
}

impl<K: Watched> Deref for Mirror<K> {
    type Target = Store<K>;

    fn deref(&self) -> &Store<K> {
        &self.store
    }
}

impl<K: Watched> Mirror<K> {
    /// Returns after the first listing, and follows on. `namespace` is all that `events` covers.
    /// `seen` is told of each object that has changed or gone.
    pub async fn follow(
        &self,
        namespace: Option<String>,
        mut events: impl Stream<Item = watcher::Result<Event<K>>> + Send + Unpin + 'static,
        mut seen: impl FnMut(&K) + Send + 'static,
    ) {
        let (mirror, (listed, first_listing)) = (self.clone(), oneshot::channel());
        tokio::spawn(async move {
            let (mut listing, mut listed) = (Vec::new(), Some(listed));
            while let Some(event) = events.next().await {
                match event {
                    Ok(Event::Init) => listing.clear(),
                    Ok(Event::InitApply(object)) => listing.push(object),
                    // With no wait in between, so that the runtime's one thread shows no half of it.
                    Ok(Event::InitDone) => {
                        let gone = mirror.missing_from(&listing, namespace.as_deref());
                        let present = std::mem::take(&mut listing).into_iter().map(Event::Apply);
                        for event in gone.into_iter().map(Event::Delete).chain(present) {
                            mirror.write(&event, &mut seen);
                        }
                        listed.take().map(|listed| listed.send(()));
                    }
                    Ok(event) => mirror.write(&event, &mut seen),
                    Err(error) => {
                        let kind = K::kind(&());
                        tracing::warn!(%kind, namespace, %error, "watch failed; retrying");
                    }
                }
            }
        });
        first_listing.await.expect("a watch retries for ever");
    }

    fn missing_from(&self, listing: &[K], namespace: Option<&str>) -> Vec<K> {
        let listed: HashSet<_> = listing.iter().map(ObjectRef::from_obj).collect();
        let missing = self.state_filter(|object| {
            (namespace.is_none() || object.meta().namespace.as_deref() == namespace)
                && !listed.contains(&ObjectRef::from_obj(object))
        });
        missing.iter().map(|object| K::clone(object)).collect()
    }

    fn write(&self, event: &Event<K>, seen: &mut impl FnMut(&K)) {
        self.writer.lock().apply_watcher_event(event);
        if let Event::Apply(object) | Event::Delete(object) = event {
            seen(object);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::stream;
    use k8s_openapi::api::core::v1::Pod;
    use kube::ResourceExt;
    use serde_json::{from_value, json};

    use super::*;

    #[tokio::test]
    async fn a_listing_replaces_only_its_own_namespace() {
        let mirror = Mirror::<Pod>::default();
        for (namespace, name) in [("a", "old"), ("b", "other"), ("a", "new")] {
            let pod = from_value(json!({"metadata": {"namespace": namespace, "name": name}}));
            let events = [Event::Init, Event::InitApply(pod.unwrap()), Event::InitDone];
            mirror.follow(Some(namespace.into()), stream::iter(events).map(Ok), |_| {}).await;
        }
        let names: HashSet<_> = mirror.state().iter().map(|pod| pod.name_any()).collect();
        assert_eq!(names, ["new".into(), "other".into()].into());
    }
}
