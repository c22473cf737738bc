//! An amount of memory, as people write it in a manifest.

use std::borrow::Cow;

use ringcache_control::quantity;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// Not `IntOrString`, whose integers end at 2 GiB.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Memory {
    Bytes(u64),
    Quantity(String),
}

#[derive(Debug, thiserror::Error)]
#[error("spec.memory is {0:?}; write it like 256Mi, 1G or 1.5Gi")]
pub struct NotAQuantity(String);

impl Memory {
    pub fn bytes(&self) -> Result<u64, NotAQuantity> {
        match self {
            Self::Bytes(bytes) => Ok(*bytes),
            Self::Quantity(text) => quantity::parse(text).ok_or_else(|| NotAQuantity(text.clone())),
        }
    }
}

impl JsonSchema for Memory {
    fn schema_name() -> Cow<'static, str> {
        "Memory".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let rule = "string(self).matches('^[0-9]*[.]?[0-9]+([kMGT]|[KMGT]i)?$') \
            && !quantity(string(self)).isLessThan(quantity('32Mi')) \
            && !quantity(string(self)).isGreaterThan(quantity('1Ti'))";
        json_schema!({
            "x-kubernetes-int-or-string": true,
            "maxLength": 20,
            "x-kubernetes-validations": [{
                "rule": rule,
                "message": "memory must be from 32Mi to 1Ti, written like 256Mi, 1G or 1.5Gi",
            }],
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_integer_may_exceed_32_bits() {
        let memory: Memory = serde_json::from_str("8589934592").unwrap();
        assert_eq!(memory.bytes().unwrap(), 8 << 30);
    }
}
