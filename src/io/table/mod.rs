//! Tables of any format as records of byte fields. Nothing here knows about models.
//!
//! [`Layouts::sniff`] examines the [`FilePrefix`] of the first file, and of each that mappers will
//! split. Any other is examined when it is opened. So every chunk has the [`Layout`] that divides it
//! into [`Record`]s, though only a file's first has the header.

mod candidate;
mod decimal_mark;
pub mod json;
mod layout;
mod layouts;
mod prefix;
mod reader;
mod records;
mod sniff;
mod split;

pub use layout::{Layout, Syntax, Thousands, fold_name, is_row_index_name, is_same_name};
pub use layouts::Layouts;
pub use prefix::{FilePrefix, PREFIX_BYTES, SHORT_PREFIX_BYTES};
pub use records::Record;
pub use sniff::{DecimalMark, Dialect};
pub use split::split_records;
