//! What a manifest adds to the nodes' pods.

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PodTemplate {
    /// Added to each pod's own.
    pub metadata: Metadata,

    /// Any fields of a pod's spec (see `kubectl explain pod.spec`), merged into the operator's as
    /// by `kubectl patch`. The cache's container is named node. The operator checks this field, and
    /// reports a mistake in the status.
    // Untyped, so that a mistake here cannot make the manifest unreadable and so stop failovers.
    #[schemars(schema_with = "any_object")]
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub spec: Map<String, Value>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Metadata {
    /// Any labels but the operator's own.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,

    /// Any annotations but the operator's own. Change one to have the pods replaced.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}
