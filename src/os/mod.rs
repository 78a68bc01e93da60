//! What the programs need from the operating system.

pub mod console;
pub mod destination;
pub mod file_size_limit;
pub mod huge_pages;
pub mod interrupt;
pub mod mapped_file;
pub mod memory;
pub mod ordered;
pub mod output;
mod pending_file;
pub mod scratch;
pub mod spill;
pub mod threads;

pub fn has_error_kind(error: &anyhow::Error, kind: std::io::ErrorKind) -> bool {
    error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == kind)
}
