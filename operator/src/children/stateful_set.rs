//! A shard's StatefulSet.

use k8s_openapi::api::apps::v1::{StatefulSet, StatefulSetSpec, StatefulSetUpdateStrategy};
use k8s_openapi::api::core::v1::PodTemplateSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use rapidhash::v3::rapidhash_v3;
use ringcache_control::{ShardId, quantity};
use serde_json::to_vec;

use super::{NODE_CONTAINER, matching, overlay, pod};
use crate::cluster::Cluster;
use crate::error::Error;
use crate::installation::Installation;

const REVISION_ANNOTATION: &str = "ringcache.dev/revision";

pub fn build(
    cluster: &Cluster,
    shard: ShardId,
    pods: u16,
    installation: &Installation,
) -> Result<StatefulSet, Error> {
    Ok(StatefulSet {
        metadata: cluster.child_metadata(cluster.shard_name(shard)),
        spec: Some(StatefulSetSpec {
            replicas: Some(pods.into()),
            selector: matching(cluster.shard_selector(shard)),
            pod_management_policy: Some("Parallel".into()),
            // A rolling update knows nothing of roles, and would restart every shard at once.
            update_strategy: Some(StatefulSetUpdateStrategy {
                type_: Some("OnDelete".into()),
                rolling_update: None,
            }),
            template: template(cluster, shard, installation)?,
            ..Default::default()
        }),
        status: None,
    })
}

pub fn template(
    cluster: &Cluster,
    shard: ShardId,
    installation: &Installation,
) -> Result<PodTemplateSpec, Error> {
    let mut labels = cluster.labels();
    labels.extend(cluster.shard_selector(shard));
    let mut template = PodTemplateSpec {
        metadata: Some(ObjectMeta {
            labels: Some(labels),
            annotations: Some(
                [(REVISION_ANNOTATION.into(), revision(cluster, installation))].into(),
            ),
            ..Default::default()
        }),
        spec: Some(pod::build(cluster, shard, installation)),
    };
    if let Some(theirs) = &cluster.declared.pod_template {
        overlay::apply(&mut template, theirs)?;
    }
    Ok(template)
}

/// Unlike a StatefulSet's own, it is the same for every shard, and known before it is applied.
pub fn revision(cluster: &Cluster, installation: &Installation) -> String {
    let own = to_vec(&pod::build(cluster, ShardId(0), installation));
    let parts = [own].into_iter().chain(cluster.declared.pod_template.iter().map(to_vec));
    let bytes: Vec<_> = parts.flat_map(|json| json.expect("it has only string keys")).collect();
    format!("{:016x}", rapidhash_v3(&bytes))
}

/// Of a pod, or of a template.
pub fn revision_in(metadata: &ObjectMeta) -> Option<&str> {
    metadata.annotations.as_ref()?.get(REVISION_ANNOTATION).map(String::as_str)
}

pub fn memory_bytes_of(set: &StatefulSet) -> Option<u64> {
    let containers = &set.spec.as_ref()?.template.spec.as_ref()?.containers;
    let node = containers.iter().find(|it| it.name == NODE_CONTAINER)?;
    quantity::parse(&node.resources.as_ref()?.limits.as_ref()?.get("memory")?.0)
}

#[cfg(test)]
mod tests {
    use ringcache_control::Spec;
    use serde_json::json;

    use super::*;

    fn template(cluster: &Cluster, pods: u16) -> PodTemplateSpec {
        build(cluster, ShardId(0), pods, &Installation::default()).unwrap().spec.unwrap().template
    }

    #[test]
    fn a_change_of_the_overlay_alone_outdates_the_pods() {
        let [one, other] = ["1", "2"].map(|it| {
            let spec = json!({"podTemplate": {"metadata": {"annotations": {"restart": it}}}});
            revision(&Cluster::example_with(spec), &Installation::default())
        });
        assert_ne!(one, other);
    }

    #[test]
    fn only_s3fifo_adds_a_flag_and_so_outdates_the_pods() {
        let installation = Installation::default();
        let [lru, s3fifo] =
            ["LRU", "S3FIFO"].map(|it| Cluster::example_with(json!({"evictionPolicy": it})));
        let flags = |cluster| {
            let args = pod::build(cluster, ShardId(0), &installation).containers.remove(0).args;
            Vec::from_iter(args.unwrap().into_iter().filter(|it| it.contains("eviction")))
        };
        assert_eq!(flags(&lru), [""; 0]);
        assert_eq!(flags(&s3fifo), ["--eviction-policy=S3FIFO"]);
        assert_eq!(revision(&lru, &installation), revision(&Cluster::example(), &installation));
        assert_ne!(revision(&lru, &installation), revision(&s3fifo, &installation));
    }

    #[test]
    fn nodes_listen_on_ipv6_only_where_pods_have_it() {
        for (ips, wanted) in [("127.0.0.1", "0.0.0.0"), ("::1", "::"), ("127.0.0.1,::1", "::")] {
            let pod_ips = ips.split(',').map(|ip| ip.parse().unwrap()).collect();
            let installation = Installation { pod_ips, ..Installation::default() };
            let pod = pod::build(&Cluster::example(), ShardId(0), &installation);
            assert!(pod.containers[0].args.as_ref().unwrap().contains(&format!("--bind={wanted}")));
        }
    }

    #[test]
    fn the_memory_is_the_nodes_though_another_container_comes_first() {
        let cluster = Cluster::example();
        let mut set = build(&cluster, ShardId(0), 2, &Installation::default()).unwrap();
        let pod = set.spec.as_mut().unwrap().template.spec.as_mut().unwrap();
        pod.containers.insert(0, Default::default());
        assert_eq!(memory_bytes_of(&set), Some(cluster.memory_bytes));
    }

    #[test]
    fn a_node_is_never_given_the_authoritys_key() {
        let cluster = Cluster::example();
        let json = serde_json::to_string(&template(&cluster, 2)).unwrap();
        assert!(json.contains(&cluster.identity_secret_name()));
        assert!(!json.contains(&cluster.ca_secret_name()));
    }

    #[test]
    fn more_shards_and_replicas_leave_running_pods_up_to_date() {
        let larger = Cluster { spec: Spec::new(5, 2), ..Cluster::example() };
        assert_eq!(template(&Cluster::example(), 2), template(&larger, 3));
    }
}
