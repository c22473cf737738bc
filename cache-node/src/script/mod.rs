//! Lua scripts.

mod bit;
mod commands;
mod interpreter;
mod json;
mod msgpack;
pub mod owner;
mod pattern;
mod redis;
mod replies;
mod sandbox;
mod sources;
mod strings;
mod structs;

pub use commands::{eval, resolve, script, write_with_source};
pub use interpreter::Interpreter;
pub use sources::{Sources, sync};
