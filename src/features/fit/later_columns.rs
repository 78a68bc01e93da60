//! The columns that a later file has and the first lacks, so that training does not use them.

use std::collections::BTreeMap;

use hashbrown::HashSet;
use serde::{Deserialize, Serialize};

use crate::features::TableEncoder;
use crate::io::Chunk;
use crate::io::table::{fold_name, is_row_index_name};
use crate::os::console;

/// The most columns that get a warning of their own.
const MAX_LISTED: usize = 10;

/// Each name, with the first in alphabetical order of the files that have it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct LaterColumns(BTreeMap<String, String>);

impl LaterColumns {
    pub fn add_chunk(&mut self, table: &TableEncoder, chunk: &Chunk) {
        let (first, names) = (&table.layouts.default, chunk.get_layout().get_stored_names());
        if chunk.index > 0 || names == first.get_stored_names() {
            return;
        }
        let fold = |name: &String| String::from_iter(fold_name(name));
        let known: HashSet<_> = first.names.iter().map(fold).collect();
        let is_later = |name: &&String| {
            !name.is_empty() && !is_row_index_name(name) && !known.contains(&fold(name))
        };
        let locate = |name: &String| (name.clone(), chunk.get_source().get_name());
        self.merge(Self(names.iter().filter(is_later).map(locate).collect()));
    }

    pub fn merge(&mut self, other: Self) {
        for (name, file) in other.0 {
            if self.0.get(&name).is_none_or(|known| file < *known) {
                self.0.insert(name, file);
            }
        }
    }

    pub fn print_warnings(&self) {
        for (name, file) in self.0.iter().take(MAX_LISTED) {
            console::print_warning(format_args!(
                "column {name:?} of {file} is not used, since the first file lacks it; to use it, \
                 train on the files that have it"
            ));
        }
        if self.0.len() > MAX_LISTED {
            let count = self.0.len() - MAX_LISTED;
            console::print_warning(format_args!("the first file lacks {count} more such columns"));
        }
    }
}
