//! Days at one end of a log that hold almost none of it: mistyped dates, a wrong clock, or the
//! first minutes after midnight. They must not decide when the log starts or ends.

use crate::ctr::features::{LAG_COUNT, Volume};

/// Stray days hold at most this fraction of the log, or a single row.
const MAX_TOTAL_FRACTION: f64 = 0.05;
/// A stray day holds at most this fraction of a normal day for each day of distance from the log.
const MAX_FRACTION_PER_DAY: f64 = 0.1;
const MAX_DAY_FRACTION: f64 = 0.5;
/// The normal volume and interval are medians over this many days.
const REFERENCE_DAYS: usize = 7;

/// The number of stray days at the end of `days`, which ascend or descend and have impressions.
pub fn count_stray_days(days: &[(i32, Volume)]) -> usize {
    let count_by = |get_size: fn(&Volume) -> usize| {
        let sizes: Vec<_> = days.iter().map(|(day, size)| (*day, get_size(size) as f64)).collect();
        let mut budget = (MAX_TOTAL_FRACTION * sizes.iter().map(|day| day.1).sum::<f64>()).max(1.0);
        let within_budget = sizes.iter().skip(1).rev().take_while(|(_, size)| {
            budget -= size;
            budget >= 0.0
        });
        (1..=within_budget.count()).rev().find(|count| {
            let (regular, tail) = sizes.split_at(sizes.len() - count);
            is_stray_tail(&regular[regular.len().saturating_sub(REFERENCE_DAYS)..], tail)
        })
    };
    count_by(|size| size.row_count).max(count_by(|size| size.counts.impressions)).unwrap_or(0)
}

fn is_stray_tail(reference: &[(i32, f64)], tail: &[(i32, f64)]) -> bool {
    let get_distance = |from: i32, to: i32| f64::from(from.abs_diff(to));
    let normal_size = compute_median(reference.iter().map(|day| day.1));
    let interval = compute_median(reference.array_windows().map(|[a, b]| get_distance(a.0, b.0)));
    tail.iter().enumerate().all(|(index, &(day, size))| {
        let distance = get_distance(reference[reference.len() - 1].0, day) / interval;
        let is_small = size
            <= normal_size * (MAX_FRACTION_PER_DAY * distance).min(MAX_DAY_FRACTION)
            || size == 1.0 && distance > LAG_COUNT as f64;
        // Consecutive quiet days are a real fall in traffic.
        is_small && distance > 2.0 * index as f64
    })
}

/// It is 1 for no values.
fn compute_median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ctr::features::Counts;

    #[test]
    fn only_small_isolated_days_are_stray() {
        let daily = |rows: usize| (1..=60).map(|day| (day, rows)).collect::<Vec<_>>();
        let quiet_week: Vec<_> = (61..68).map(|day| (day, 5)).collect();
        for (name, regular, tail, expected) in [
            ("none", daily(100), vec![], 0),
            ("after midnight", daily(100), vec![(61, 3)], 1),
            ("three days late", daily(100), vec![(63, 20)], 1),
            ("scattered", daily(100), vec![(61, 1), (70, 2), (200, 1), (5000, 9)], 4),
            ("wrong clock", daily(100), (400..407).map(|day| (day, 10)).collect(), 7),
            ("one row a day", daily(1), vec![(200, 1)], 1),
            ("half a day", daily(100), vec![(61, 50)], 0),
            ("resumed", daily(100), vec![(150, 90)], 0),
            ("quiet week", daily(100), quiet_week.clone(), 0),
            ("quiet week and a typo", daily(100), [quiet_week, vec![(300, 1)]].concat(), 1),
            ("monthly", (0..30).map(|month| (30 * month, 1)).collect(), vec![], 0),
        ] {
            for direction in [1, -1] {
                let to_volume = |&(day, rows): &(i32, usize)| {
                    let counts = Counts { impressions: 10 * rows, clicks: rows };
                    (direction * day, Volume { row_count: rows, counts })
                };
                let days: Vec<_> = regular.iter().chain(&tail).map(to_volume).collect();
                assert_eq!(count_stray_days(&days), expected, "{name}");
            }
        }
    }
}
