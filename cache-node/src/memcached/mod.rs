//! memcached's commands, on the strings of the first database. The three protocols differ only in
//! how they word the same [`operations`].

pub mod binary;
pub mod meta;
mod operations;
mod stats;
pub mod text;

pub use operations::flush_if_due;
