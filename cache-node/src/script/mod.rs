//! Lua scripts.

mod bit;
mod commands;
mod guard;
mod interpreter;
mod json;
mod memory;
mod msgpack;
pub mod owner;
mod pattern;
mod redis;
mod replies;
mod sandbox;
mod shebang;
mod sources;
mod strings;
mod structs;
mod tables;

pub use commands::{eval, resolve, script, write_with_source};
pub use interpreter::Interpreter;
pub use sources::{Sources, sync};
