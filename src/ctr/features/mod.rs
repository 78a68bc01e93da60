//! A row of a click log and its features: histories of counts, and the match of its title.

mod counts;
mod history;
mod row;
mod timeline;
mod title_match;

pub use counts::{Counts, Volume};
pub use history::{
    History, LAG_COUNT, Level, PERIOD_COUNT, WINDOW_COUNT, Window, WindowCounts, format_period,
};
pub use row::{Row, take_id};
pub use timeline::{PackedHistory, Timeline};
pub use title_match::{TitleMatch, TitleMatcher};
