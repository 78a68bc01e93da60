//! Assigning feature ids to a spec's crosses and to its degree-2 expansion.

use anyhow::Result;
use toml::Spanned;

use super::scope::Scope;
use crate::features::products::Cross;
use crate::features::spec::{self, Name, Spec};
use crate::features::validation::{MAX_FEATURE_ID, MAX_HASH_BITS};

/// The degree-2 expansion of this many columns has 45,000 values in each row.
const MAX_EXPANDED_COLUMNS: usize = 300;
const MAX_CROSSES: usize = 45_000;
const TOO_MANY_CROSSES: &str = "the spec asks for more than the limit of 45,000 crosses";

pub fn add_products(spec: &Spec, scope: &mut Scope) -> Result<()> {
    let column_id_end = scope.table.columns.last().map_or(1, |it| it.first_id + it.count_ids());
    let (file, mut next_id, mut distinct) = (scope.file, column_id_end, hashbrown::HashSet::new());
    for section in &spec.cross {
        let hash_bits = section.get_ref().hash_bits;
        file.check_range(section, "hash-bits", hash_bits, 1..=MAX_HASH_BITS)?;
        for columns in list_crosses(section, scope)? {
            if !distinct.insert(columns.clone()) {
                continue;
            }
            file.ensure(distinct.len() <= MAX_CROSSES, section, TOO_MANY_CROSSES)?;
            let mut cross = Cross { columns, first_id: next_id, hash_bits };
            let count = cross.count_combinations(&scope.table.columns).unwrap_or(u64::MAX);
            // If every product fits, hashing would only add collisions.
            cross.hash_bits = hash_bits.filter(|bits| count > 1 << bits);
            next_id = next_id.saturating_add(cross.hash_bits.map_or(count, |bits| 1 << bits));
            let cause = "the crosses have 2^62 combinations or more; add `hash-bits = 20`";
            file.ensure(next_id < MAX_FEATURE_ID, section, cause)?;
            scope.table.crosses.push(cross);
        }
    }
    if let Some(degree) = spec.degree.as_ref().filter(|degree| *degree.get_ref() != 1) {
        let cause = format!("`degree` must be 1 or 2, not {}; use [[cross]]", degree.get_ref());
        file.ensure(*degree.get_ref() == 2, degree, &cause)?;
        let count = scope.table.columns.len();
        let cause = format!(
            "degree 2 allows 300 columns and 2^31 features, and there are {count} and {}; use [[cross]]",
            column_id_end - 1
        );
        file.ensure(count <= MAX_EXPANDED_COLUMNS && column_id_end < 1 << 31, degree, &cause)?;
        scope.table.first_square_id = Some(next_id);
    }
    Ok(())
}

/// The crosses of a section, each as ascending indices among the table's columns.
fn list_crosses(section: &Spanned<spec::Cross>, scope: &Scope) -> Result<Vec<Vec<usize>>> {
    let (file, columns) = (scope.file, &scope.table.columns);
    let find_indices = |names: &[Name]| {
        let mut indices = Vec::new();
        for name in names {
            let (inputs, start) = (scope.resolve_pattern(name)?, indices.len());
            indices.extend((0..columns.len()).filter(|it| inputs.contains(&columns[*it].name)));
            let cause = format!("{:?} is ignored, so it cannot be crossed", &**name.get_ref());
            file.ensure(indices.len() > start, name, &cause)?;
        }
        anyhow::Ok(indices)
    };
    let usage = "[[cross]] needs two or more `columns`, or `left` and `right`";
    let factors: Vec<Vec<usize>> = match section.get_ref() {
        spec::Cross { columns: Some(names), left: None, right: None, .. } if names.len() > 1 => {
            names.chunks(1).map(find_indices).collect::<Result<_>>()?
        }
        spec::Cross { columns: None, left: Some(left), right: Some(right), .. } => {
            vec![find_indices(left)?, find_indices(right)?]
        }
        _ => return Err(file.locate_error(section, usage)),
    };
    let count = factors.iter().map(Vec::len).fold(1, usize::saturating_mul);
    file.ensure(count <= MAX_CROSSES, section, TOO_MANY_CROSSES)?;
    let mut crosses: Vec<Vec<usize>> = vec![Vec::new()];
    for factor in &factors {
        let extend = |start: Vec<_>| factor.iter().map(move |it| [&start[..], &[*it]].concat());
        crosses = crosses.into_iter().flat_map(extend).collect();
    }
    crosses.iter_mut().for_each(|cross| cross.sort_unstable());
    // A level times itself is that level.
    crosses.retain(|cross| cross.array_windows().all(|[a, b]| a != b || columns[*a].is_number()));
    Ok(crosses)
}
