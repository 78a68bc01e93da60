//! Removes click fraud from each user's rows.
//!
//! A suspect user loses the day of detection and all later days. Earlier days are also removed if
//! the detection precedes the first predicted day: a model would otherwise learn from a slow bot's
//! first clicks. Test days, and the days of a feature table, never affect earlier days.

use anyhow::Result;
use serde::Serialize;

use super::Plan;
use crate::ctr::features::{Counts, Row, Volume};

/// A legitimate user's odds of a click are assumed to be within this factor of the overall odds.
const MAX_ODDS_RATIO: f64 = 4.0;
/// Such a user is suspected with a probability of at most exp(−this) on any one day.
const LOG_THRESHOLD: f64 = 9.0;
/// A user with more rows is tested in batches.
const MAX_BUFFERED_ROWS: usize = 1 << 16;

/// The counts that were removed.
#[derive(Clone, Copy, Default, Serialize)]
pub struct FraudSummary {
    pub repeated_clicks: usize,
    pub suspect_users: usize,
    pub suspect_clicks: usize,
    pub suspect_impressions: usize,
    /// The remaining volume before the first predicted day, and from it on.
    #[serde(skip)]
    pub retained: [Volume; 2],
}

impl FraudSummary {
    /// Each count, with the name under which tasks report it.
    pub fn list_totals(&mut self) -> [(&'static str, &mut usize); 10] {
        let [early, late] = &mut self.retained;
        [
            ("repeated_clicks", &mut self.repeated_clicks),
            ("suspect_users", &mut self.suspect_users),
            ("suspect_clicks", &mut self.suspect_clicks),
            ("suspect_impressions", &mut self.suspect_impressions),
            ("early_rows", &mut early.row_count),
            ("early_impressions", &mut early.counts.impressions),
            ("early_clicks", &mut early.counts.clicks),
            ("late_rows", &mut late.row_count),
            ("late_impressions", &mut late.counts.impressions),
            ("late_clicks", &mut late.counts.clicks),
        ]
    }

    fn count_retained(&mut self, plan: &Plan, row: &Row) {
        let (row_count, counts) = (usize::from(row.counts.impressions > 0), row.counts);
        self.retained[usize::from(row.day >= plan.get_first_predicted_day())] +=
            Volume { row_count, counts };
    }
}

#[derive(Default)]
pub struct FraudFilter {
    user: u64,
    user_total: Counts,
    is_suspect: bool,
    /// The first `buffered_count` are one user's rows, sorted by day and ad.
    rows: Vec<Row>,
    buffered_count: usize,
    pub summary: FraudSummary,
}

type EmitRow<'a> = &'a mut dyn FnMut(&Row) -> Result<()>;

impl FraudFilter {
    /// Swaps `row` with an unused buffer.
    pub fn push(&mut self, plan: &Plan, row: &mut Row, emit: EmitRow) -> Result<()> {
        let user = std::mem::take(&mut row.user);
        if user == 0 {
            self.summary.count_retained(plan, row);
            return emit(row);
        }
        let ends_day = || row.day >= plan.get_first_predicted_day() && self.rows[0].day != row.day;
        if user != self.user || self.buffered_count == MAX_BUFFERED_ROWS || ends_day() {
            self.flush(plan, emit)?;
        }
        if user != self.user {
            (self.user, self.user_total, self.is_suspect) = (user, Counts::default(), false);
        }
        if self.buffered_count == self.rows.len() {
            self.rows.push(Row::default());
        }
        std::mem::swap(&mut self.rows[self.buffered_count], row);
        self.buffered_count += 1;
        Ok(())
    }

    pub fn flush(&mut self, plan: &Plan, emit: EmitRow) -> Result<()> {
        let rows = &mut self.rows[..std::mem::take(&mut self.buffered_count)];
        for rows in rows.chunk_by(|a, b| a.day == b.day) {
            let day_total = sum_counts(rows);
            self.user_total += day_total;
            let get_overall_counts = || plan.days.get_total_through(rows[0].day).counts;
            let is_outlier = |counts| is_implausible(counts, get_overall_counts);
            if !self.is_suspect && (is_outlier(day_total) || is_outlier(self.user_total)) {
                self.is_suspect = true;
                self.summary.suspect_users += 1;
            }
        }
        for rows in rows.chunk_by_mut(|a, b| (a.day, a.ad) == (b.day, b.ad)) {
            // One user id may be shared by all guests, so the cap grows with the impressions.
            let (ad_total, mut allowed) = (sum_counts(rows), plan.max_clicks);
            if ad_total.clicks > allowed {
                let [_, max_rate] =
                    compute_plausible_rates(plan.days.get_total_through(rows[0].day).counts);
                allowed = allowed.max((max_rate * ad_total.impressions as f64).ceil() as usize);
            }
            for row in rows {
                if self.is_suspect {
                    let Counts { impressions, clicks } = std::mem::take(&mut row.counts);
                    self.summary.suspect_impressions += impressions;
                    self.summary.suspect_clicks += clicks;
                }
                let repeats = row.counts.clicks.saturating_sub(allowed);
                // Their impressions are removed too, or they would lower the ad's rate.
                row.counts = row.counts - Counts { impressions: repeats, clicks: repeats };
                self.summary.repeated_clicks += repeats;
                allowed -= row.counts.clicks;
                self.summary.count_retained(plan, row);
                emit(row)?;
            }
        }
        Ok(())
    }
}

fn sum_counts(rows: &[Row]) -> Counts {
    let mut total = Counts::default();
    rows.iter().for_each(|row| total += row.counts);
    total
}

fn compute_plausible_rates(overall: Counts) -> [f64; 2] {
    let rate = overall.get_rate().unwrap_or(0.0);
    [MAX_ODDS_RATIO.recip(), MAX_ODDS_RATIO].map(|ratio| ratio * rate / (ratio * rate + 1.0 - rate))
}

/// By Chernoff's bound: n impressions at a true rate p give a rate as far off as r with a
/// probability of at most exp(−n·KL(r ‖ p)).
fn is_implausible(user: Counts, get_overall_counts: impl Fn() -> Counts) -> bool {
    // A single click is not significant, nor are fewer than 10 impressions without one.
    let Some(rate) = user.get_rate().filter(|_| user.clicks > 1 || user.impressions > 9) else {
        return false;
    };
    let [min_rate, max_rate] = compute_plausible_rates(get_overall_counts());
    let nearest = if user.clicks > 1 { rate.clamp(min_rate, max_rate) } else { rate.max(min_rate) };
    let kl_term = |a: f64, b: f64| if a > 0.0 { a * (a / b).ln() } else { 0.0 };
    user.impressions as f64 * (kl_term(rate, nearest) + kl_term(1.0 - rate, 1.0 - nearest))
        > LOG_THRESHOLD
}
