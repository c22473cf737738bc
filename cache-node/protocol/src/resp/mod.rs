//! The Redis serialization protocol, versions 2 and 3.

mod inline;
mod number;
mod reply;
mod request;
mod value;

pub use number::{format_double, parse_double, parse_integer};
pub use reply::{Reply, Version, write_request};
pub use request::{Limits, Parser, Progress, ProtocolError, Span};
pub use value::Value;
