//! The API server's rules for a NetworkPolicy's peers, so that a mistake is refused with its manifest.

use k8s_openapi::api::networking::v1::NetworkPolicyPeer;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

// The API server takes a rule only if all that it reads has a bound.
const MAX_PEERS: usize = 128;
const MAX_ITEMS: usize = 64;
const MAX_EXPRESSIONS: usize = 16;
const MAX_CIDR_LENGTH: usize = 49;

const LABEL_NAME: &str = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?";
const DNS_LABEL: &str = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";

pub fn schema(generator: &mut SchemaGenerator) -> Schema {
    let mut peer = NetworkPolicyPeer::json_schema(generator).to_value();
    peer["x-kubernetes-validations"] = json!([
        rule(
            "has(self.podSelector) || has(self.namespaceSelector) || has(self.ipBlock)",
            "each client needs a podSelector, a namespaceSelector or an ipBlock",
        ),
        rule(
            "!has(self.ipBlock) || !has(self.podSelector) && !has(self.namespaceSelector)",
            "an ipBlock cannot go with a selector; make it an item of its own",
        ),
    ]);
    restrict_block(&mut peer["properties"]["ipBlock"]);
    for selector in ["podSelector", "namespaceSelector"] {
        restrict_selector(&mut peer["properties"][selector]);
    }
    let message = "an empty list would admit anyone; list the clients, or leave the field out";
    json_schema!({
        "type": "array",
        "items": peer,
        "maxItems": MAX_PEERS,
        "x-kubernetes-validations": [rule("size(self) > 0", message)],
    })
}

fn restrict_block(block: &mut Value) {
    block["x-kubernetes-validations"] = json!([
        rule(
            "isCIDR(self.cidr)",
            "cidr must be written like 10.0.0.0/8, or 10.1.2.3/32 for one address"
        ),
        rule(
            "!has(self.except) || !isCIDR(self.cidr) || self.except.all(it, isCIDR(it) \
            && cidr(self.cidr).containsCIDR(it) \
            && cidr(it).prefixLength() > cidr(self.cidr).prefixLength())",
            "each item of except must be a smaller range within cidr, like 10.1.0.0/16 in 10.0.0.0/8",
        ),
    ]);
    let fields = &mut block["properties"];
    fields["cidr"]["maxLength"] = MAX_CIDR_LENGTH.into();
    fields["except"]["maxItems"] = MAX_ITEMS.into();
    fields["except"]["items"]["maxLength"] = MAX_CIDR_LENGTH.into();
}

fn restrict_selector(selector: &mut Value) {
    let key = format!("^({DNS_LABEL}([.]{DNS_LABEL})*/)?{LABEL_NAME}$");
    let value = json!({"type": "string", "maxLength": 63, "pattern": format!("^({LABEL_NAME})?$")});

    let labels = &mut selector["properties"]["matchLabels"];
    labels["maxProperties"] = MAX_ITEMS.into();
    labels["additionalProperties"] = value.clone();
    labels["x-kubernetes-validations"] = json!([rule(
        &format!("self.all(key, key.matches('{key}'))"),
        "a label's key must be written like app or example.com/app",
    )]);

    let expressions = &mut selector["properties"]["matchExpressions"];
    expressions["maxItems"] = MAX_EXPRESSIONS.into();
    expressions["items"]["x-kubernetes-validations"] = json!([rule(
        "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
        "In and NotIn need values; Exists and DoesNotExist take none",
    )]);
    let fields = &mut expressions["items"]["properties"];
    fields["key"]["pattern"] = key.into();
    fields["operator"]["enum"] = json!(["In", "NotIn", "Exists", "DoesNotExist"]);
    fields["values"]["items"] = value;
}

fn rule(rule: &str, message: &str) -> Value {
    json!({"rule": rule, "message": message})
}
