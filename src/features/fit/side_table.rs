//! Reading the side tables that a spec names, within the memory budget.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::request::MIN_BUDGET_BYTES;
use super::scope::Scope;
use crate::features::spec::Name;
use crate::features::step::measure_row_bytes;
use crate::io::table::{Dialect, FilePrefix, Layouts, PREFIX_BYTES, Thousands};
use crate::io::{InputFormat, Source, cells};
use crate::os::memory::format_size;
use crate::os::output::protect_input;

/// Reads the side tables of one step, which are in memory together.
pub struct SideTableReader<'a> {
    pub scope: &'a Scope<'a>,
    /// Includes the side tables of earlier steps.
    used_bytes: usize,
}

impl<'a> SideTableReader<'a> {
    pub fn new(scope: &'a Scope) -> Self {
        Self { scope, used_bytes: scope.table.measure_side_table_bytes() }
    }

    /// Returns the column names and the rows: `columns`, then all others if `includes_rest`.
    /// Missing values other than `NA` are empty, and numbers have decimal points.
    pub fn read_rows(
        &mut self,
        file: &Name,
        columns: &[&Name],
        includes_rest: bool,
    ) -> Result<(Vec<String>, Vec<Vec<String>>)> {
        let scope = self.scope;
        let opened = detect_layout(scope, file.get_ref(), columns[0].get_ref());
        let (source, layouts) = opened.map_err(|error| scope.file.locate_error(file, error))?;
        let layout = &layouts.default;
        let find_position = |name: &&Name| {
            let add_location =
                |error| scope.file.locate_error(name, format!("in {}, {error}", source.get_name()));
            layout.resolve_column(name.get_ref()).map_err(add_location)
        };
        let mut positions = columns.iter().map(find_position).collect::<Result<Vec<_>>>()?;
        for (position, name) in layout.get_stored_names().iter().enumerate() {
            if includes_rest && !name.is_empty() && !positions.contains(&position) {
                positions.push(position);
            }
        }
        let (mut reader, mut rows) = (layouts.open(&source)?, Vec::<Vec<String>>::new());
        let (mut file_bytes, mut row_bytes) = (0, 0);
        while let Some(chunk) = reader.next_chunk()? {
            chunk.get_layout().for_each_record_strictly(&chunk, |record| {
                let get_text = |position: &usize| {
                    let level = cells::to_key(record.get_field(*position));
                    let has_mark = level.contains(&b',')
                        || (layout.decimal_comma && cells::may_be_thousands(&level, b'.'));
                    match has_mark.then(|| record.parse_number(*position)) {
                        Some(Ok(Some(number))) => Ok(number.to_string()),
                        // As text, it would later be read with a decimal point.
                        Some(Err(cause)) if !level.contains(&b',') => Err(cause),
                        _ => Ok(String::from_utf8_lossy(&level).into_owned()),
                    }
                };
                rows.push(positions.iter().map(get_text).collect::<Result<_, _>>()?);
                row_bytes += measure_row_bytes(&rows[rows.len() - 1]);
                Ok(())
            })?;
            file_bytes += chunk.as_bytes().len();
            if self.used_bytes + row_bytes > scope.budget_bytes.max(MIN_BUDGET_BYTES) {
                // The unread rows are extrapolated from the file's size, which gzip understates.
                let ratio = (source.get_stored_bytes() as f64 / file_bytes.max(1) as f64).max(1.0);
                let needed = format_size(self.used_bytes + (ratio * row_bytes as f64) as usize);
                let (name, budget) = (source.get_name(), format_size(scope.budget_bytes));
                let cause = format!(
                    "with {name}, the side tables need about {needed} or more, which exceeds \
                     --memory {budget}; raise it, or use fewer rows or columns of that file"
                );
                return Err(scope.file.locate_error(file, cause));
            }
        }
        self.used_bytes += row_bytes;
        Ok((positions.iter().map(|position| layout.names[*position].clone()).collect(), rows))
    }
}

/// Searches the directory of the spec for `file`, and then that of the first input file.
fn detect_layout(scope: &Scope, file: &str, key_column: &str) -> Result<(Source, Layouts)> {
    let candidates = [&scope.file.path, Path::new(scope.source)]
        .map(|path| path.parent().unwrap_or(Path::new("")).join(file));
    let [first, second] = candidates.each_ref().map(|path| path.display());
    let path = candidates.iter().find(|path| path.exists());
    let path = path.with_context(|| format!("there is no file {first} or {second}"))?;
    protect_input(path);
    let source = Source::File(path.clone());
    let prefix = FilePrefix::open(&source, PREFIX_BYTES)?;
    ensure!(!prefix.is_blank(), "{} is empty", source.get_name());
    let main = &scope.table.layouts;
    let encoding = main.default.encoding.clone().filter(|_| !prefix.has_multibyte_utf8());
    let sniff = |decimal| {
        let dialect = Dialect { encoding: encoding.clone(), decimal, ..Dialect::default() };
        let prefixes = std::slice::from_ref(&prefix);
        Layouts::sniff_related(prefixes, &dialect, &[key_column], Some(&main.default))
    };
    // `--decimal` describes the main table, so it only settles what this one leaves open.
    let detected = sniff(None)?;
    let is_ambiguous = detected.default.thousands == Thousands::Ambiguous;
    Ok((source, if is_ambiguous { sniff(main.dialect.decimal)? } else { detected }))
}
