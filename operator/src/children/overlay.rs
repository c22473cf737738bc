//! Lays a manifest's `podTemplate` over the operator's own.

use anyhow::{bail, ensure};
use k8s_openapi::DeepMerge;
use k8s_openapi::api::core::v1::{Container, PodSpec, PodTemplateSpec};
use serde_json::Value;

use super::NODE_CONTAINER;
use crate::cluster::OWN_PREFIX;
use crate::crd::PodTemplate;
use crate::error::Error;

pub fn apply(template: &mut PodTemplateSpec, overlay: &PodTemplate) -> Result<(), Error> {
    merge(template, overlay)
        .map_err(|error| Error::InvalidSpec(format!("spec.podTemplate.{error}")))
}

/// An error begins with the path of its field.
fn merge(template: &mut PodTemplateSpec, overlay: &PodTemplate) -> anyhow::Result<()> {
    let metadata = template.metadata.get_or_insert_default();
    for (field, own, added) in [
        ("labels", &mut metadata.labels, &overlay.metadata.labels),
        ("annotations", &mut metadata.annotations, &overlay.metadata.annotations),
    ] {
        for (key, value) in added {
            let replaced = own.get_or_insert_default().insert(key.clone(), value.clone());
            let is_free = replaced.is_none() && !key.starts_with(OWN_PREFIX);
            ensure!(is_free, "metadata.{field}: {key} is the operator's; choose another key");
        }
    }
    let spec = decode(&overlay.spec.clone().into())?;
    spec.containers.iter().filter(|it| it.name == NODE_CONTAINER).try_for_each(check_node)?;
    template.spec.merge_from(Some(spec));
    Ok(())
}

fn decode(spec: &Value) -> anyhow::Result<PodSpec> {
    let mut unknown = None;
    let mut note = |path: serde_ignored::Path| unknown = Some(path.to_string().replace(".?", ""));
    let decoded =
        serde_path_to_error::deserialize(serde_ignored::Deserializer::new(spec, &mut note));
    match (decoded, unknown) {
        (Err(error), _) => bail!("spec.{error}"),
        (_, Some(path)) => bail!("spec.{path} is not a field of a pod that this operator knows"),
        (Ok(spec), None) => Ok(spec),
    }
}

/// The operator must know what a node runs, and in how much memory.
fn check_node(node: &Container) -> anyhow::Result<()> {
    let amounts = node.resources.iter().flat_map(|it| [&it.requests, &it.limits]).flatten();
    let sets_memory = amounts.into_iter().any(|it| it.contains_key("memory"));
    for (is_set, what) in [
        (sets_memory, "memory; use spec.memory"),
        (node.image.is_some(), "image; use spec.image"),
        (node.command.is_some() || node.args.is_some(), "command or args"),
    ] {
        ensure!(!is_set, "spec.containers: {NODE_CONTAINER} may not set its {what}");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn overlaid(overlay: Value) -> Result<Value, Error> {
        let spec = json!({"containers": [{"name": "node", "image": "a", "env": [{"name": "A"}]}]});
        let own = json!({"metadata": {"labels": {"own": "a"}}, "spec": spec});
        let mut template = from_value(own).unwrap();
        apply(&mut template, &from_value(overlay).unwrap()).map(|()| json!(template))
    }

    #[test]
    fn containers_are_merged_by_name() {
        let added = json!([{"name": "other"}, {"name": "node", "env": [{"name": "B"}]}]);
        let merged = overlaid(json!({"spec": {"containers": added}})).unwrap();
        let node = json!({"name": "node", "image": "a", "env": [{"name": "A"}, {"name": "B"}]});
        assert_eq!(merged["spec"]["containers"], json!([node, {"name": "other"}]));
    }

    #[test]
    fn a_mistake_is_refused_by_its_path() {
        let node =
            |field: &str, value| json!({"spec": {"containers": [{"name": "node", field: value}]}});
        for (overlay, wanted) in [
            (json!({"spec": {"tolerations": [{"kee": "a"}]}}), "spec.tolerations.0.kee is not"),
            (json!({"spec": {"nodeSelector": {"a": 1}}}), "spec.nodeSelector.a: invalid type"),
            (json!({"metadata": {"labels": {"own": "b"}}}), "labels: own is the operator's"),
            (json!({"metadata": {"labels": {"ringcache.dev/role": "b"}}}), "is the operator's"),
            (node("resources", json!({"limits": {"memory": "1Gi"}})), "use spec.memory"),
            (node("image", json!("b")), "use spec.image"),
            (node("args", json!([])), "command or args"),
        ] {
            let message = overlaid(overlay).unwrap_err().to_string();
            assert!(message.contains(wanted), "{message}");
        }
    }
}
