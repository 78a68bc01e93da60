//! Number formats for reports.

/// With thousands separators: 1,234,567.
pub fn format_count(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", format_count(number / 1000), number % 1000),
    }
}

/// Rounds to `digits` significant digits.
pub fn format_significant(number: f64, digits: usize) -> String {
    match number.abs() {
        0.0 => "0".into(),
        magnitude @ 1e-4..1e9 => {
            let decimals = (digits as f64 - 1.0 - magnitude.log10().floor()).max(0.0) as usize;
            format!("{number:.decimals$}")
        }
        _ => format!("{number:.*e}", digits - 1),
    }
}

pub fn format_percent(fraction: f64) -> String {
    format_significant(100.0 * fraction, 3) + "%"
}
