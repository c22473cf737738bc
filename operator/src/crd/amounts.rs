//! Amounts of memory and of CPU, as people write them in a manifest.

use std::borrow::Cow;

use anyhow::Context;
use ringcache_control::quantity;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::json;

/// Not `IntOrString`, whose integers end at 2 GiB.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Memory {
    Bytes(u64),
    Quantity(String),
}

impl Memory {
    pub fn bytes(&self) -> anyhow::Result<u64> {
        match self {
            Self::Bytes(bytes) => Ok(*bytes),
            Self::Quantity(text) => quantity::parse(text).with_context(|| {
                format!("spec.memory is {text:?}; write it like 256Mi, 1G or 1.5Gi")
            }),
        }
    }
}

impl JsonSchema for Memory {
    fn schema_name() -> Cow<'static, str> {
        "Memory".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let message = "memory must be from 32Mi to 1Ti, written like 256Mi, 1G or 1.5Gi";
        quantity_schema("[0-9]*[.]?[0-9]+([kMGT]|[KMGT]i)?", ["32Mi", "1Ti"], message)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Cpu {
    Cores(u32),
    Quantity(String),
}

impl Cpu {
    pub fn millicores(&self) -> anyhow::Result<u64> {
        match self {
            Self::Cores(cores) => Ok(u64::from(*cores) * 1000),
            Self::Quantity(text) => match text.strip_suffix('m') {
                Some(millicores) => millicores.parse().ok(),
                None => quantity::parse(&format!("{text}k")),
            }
            .with_context(|| format!("spec.cpu is {text:?}; write it like 500m or 2")),
        }
    }
}

impl JsonSchema for Cpu {
    fn schema_name() -> Cow<'static, str> {
        "Cpu".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let message = "cpu must be from 10m to 256, written like 500m, 2 or '1.5'";
        let mut schema = quantity_schema("([0-9]+m|[0-9]*[.]?[0-9]+)", ["10m", "256"], message);
        // No type is both a number and a string, and no rule runs on a value of the wrong type. So
        // the advice is an enum's value, which the API server quotes when a fraction fits neither.
        let advice = "a fraction in quotes, like '0.5', or millicores, like 500m";
        let branches = json!([{"multipleOf": 1, "enum": [advice]}, {"multipleOf": 1}]);
        schema.insert("anyOf".into(), branches);
        schema
    }
}

fn quantity_schema(pattern: &str, [least, most]: [&str; 2], message: &str) -> Schema {
    let rule = format!(
        "string(self).matches('^{pattern}$') \
        && !quantity(string(self)).isLessThan(quantity('{least}')) \
        && !quantity(string(self)).isGreaterThan(quantity('{most}'))"
    );
    json_schema!({
        "x-kubernetes-int-or-string": true,
        "maxLength": 20,
        "x-kubernetes-validations": [{"rule": rule, "message": message}],
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_integer_may_exceed_32_bits() {
        let memory: Memory = serde_json::from_str("8589934592").unwrap();
        assert_eq!(memory.bytes().unwrap(), 8 << 30);
    }

    #[test]
    fn cpu_means_what_it_does_to_kubernetes() {
        for (json, wanted) in [("2", 2000), (r#""2""#, 2000), (r#""1.5""#, 1500), (r#""50m""#, 50)]
        {
            assert_eq!(serde_json::from_str::<Cpu>(json).unwrap().millicores().unwrap(), wanted);
        }
    }
}
