//! Synthetic logs with the structure of real ones: a long tail of queries, ads that launch and
//! drift, and rates that depend on the ad, its store, its category and its relevance.

use std::io::Write;

use anyhow::Result;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::day::Calendar;
use crate::loss::sigmoid;
use crate::os::ordered::write_in_order;

/// 2024-01-01.
const FIRST_DAY: i32 = 19_723;
const ROWS_PER_CHUNK: u64 = 8192;
const ADS_PER_STORE: u64 = 20;
/// Fraud targets this many ads, starting at ad0.
const FRAUD_AD_COUNT: u64 = 5;
const BOT_COUNT: u64 = 20;
const NOUNS: [&str; 8] = ["shoes", "连衣裙", "phone", "手机", "jacket", "羽绒服", "bag", "充值卡"];
const ADJECTIVES: [[&str; 8]; 2] = [
    ["new", "red", "cheap", "leather", "summer", "small", "classic", "sport"],
    ["新款", "红色", "便宜", "真皮", "夏季", "短款", "经典", "运动"],
];

pub struct LogGenerator {
    pub row_count: u64,
    pub day_count: u64,
    pub seed: u64,
    pub has_users: bool,
    pub has_fraud: bool,
}

/// Separates the streams of pseudo-random numbers.
#[derive(Clone, Copy)]
enum Stream {
    Chunk,
    Candidate,
    Launch,
    Store,
    Words,
    Quality,
    Drift,
}

impl LogGenerator {
    pub fn write_log(&self, output: &mut (impl Write + Send)) -> Result<()> {
        let user = if self.has_users { "\tuser" } else { "" };
        let names =
            "day\tquery\tad\timpressions\tclicks\ttitle\tstore\tad_category\tquery_category";
        writeln!(output, "{names}{user}")?;
        let get_first_row = |day: u64| self.row_count * day / self.day_count;
        let list_chunks = |day| {
            let end = get_first_row(day + 1);
            let starts = (get_first_row(day)..end).step_by(ROWS_PER_CHUNK as usize);
            starts.map(move |first| (day, first, end.min(first + ROWS_PER_CHUNK)))
        };
        let chunks: Vec<_> = (0..self.day_count).flat_map(list_chunks).collect();
        write_in_order(&chunks, output, |&(day, first, end), text| {
            let mut random = fastrand::Rng::with_seed(self.draw_bits(Stream::Chunk, [first, 0]));
            let date = Calendar::default().format_day(FIRST_DAY + day as i32);
            for _ in first..end {
                let (query, ad) = self.draw_pair(day, &mut random);
                // One user sees an ad a few times a day at most.
                let max_impressions = if self.has_users { 3.0 } else { 12.0 };
                let impressions = 1 + (random.f64().powi(4) * max_impressions) as u64;
                let rate = self.compute_rate(day, query, ad);
                let clicks = (0..impressions).filter(|_| random.f64() < rate).count() as u64;
                let user = (random.f64().powi(2) * (self.row_count / 4) as f64) as u64;
                self.write_row(text, &date, [query, ad, impressions, clicks], ("user", user))?;
            }
            for _ in 0..if self.has_fraud { (end - first).div_ceil(100) } else { 0 } {
                let (ad, clicks) = (random.u64(..FRAUD_AD_COUNT), random.u64(1..6));
                let row = [ad % self.get_category_count(), ad, clicks + random.u64(..2), clicks];
                self.write_row(text, &date, row, ("bot", random.u64(..BOT_COUNT)))?;
            }
            Ok(())
        })
    }

    fn draw_bits(&self, stream: Stream, [a, b]: [u64; 2]) -> u64 {
        xxh3_64_with_seed(bytemuck::bytes_of(&[stream as u64, a, b]), self.seed)
    }

    /// Uniform from −1 to 1.
    fn draw_effect(&self, stream: Stream, ids: [u64; 2]) -> f64 {
        self.draw_bits(stream, ids) as i64 as f64 / i64::MAX as f64
    }

    /// Query or ad n is in category n mod this.
    fn get_category_count(&self) -> u64 {
        (self.row_count / 40_000).clamp(8, 500)
    }

    fn draw_pair(&self, day: u64, random: &mut fastrand::Rng) -> (u64, u64) {
        let category_count = self.get_category_count();
        let (query_count, ads_per_category) =
            (self.row_count / 20 + 1, self.row_count / 40 / category_count + 1);
        loop {
            let query = (random.f64().powi(3) * query_count as f64) as u64;
            // Popular queries have more candidate ads, of which the first are shown most.
            let candidate_count = 24.0 * (query_count as f64 / (query + 1) as f64).sqrt();
            let position = (random.f64().powi(3) * candidate_count) as u64;
            let bits = self.draw_bits(Stream::Candidate, [query, position]);
            let category = if bits.is_multiple_of(5) { bits >> 40 } else { query } % category_count;
            let ad = category + category_count * (bits / 5 % ads_per_category);
            let ad = if position == 0 { query } else { ad } % (category_count * ads_per_category);
            // A quarter of the ads start during the log.
            let launch_day = self.draw_bits(Stream::Launch, [ad, 0]) % (4 * self.day_count);
            if ad < FRAUD_AD_COUNT || launch_day >= self.day_count || launch_day <= day {
                return (query, ad);
            }
        }
    }

    fn draw_store(&self, ad: u64) -> u64 {
        self.draw_bits(Stream::Store, [ad, 0]) % (self.row_count / 40 / ADS_PER_STORE + 1)
    }

    /// The adjectives of an ad's title, or the one of a query.
    fn draw_adjectives(&self, id: u64, is_ad: bool) -> [usize; 3] {
        let bits = self.draw_bits(Stream::Words, [id, u64::from(is_ad)]) as usize;
        [bits % 8, (bits + 1 + bits / 8 % 3) % 8, (bits + 4 + bits / 32 % 4) % 8]
    }

    fn compute_rate(&self, day: u64, query: u64, ad: u64) -> f64 {
        let category = ad % self.get_category_count();
        let draw_quality = |kind, id| self.draw_effect(Stream::Quality, [kind, id]);
        let same_category = f64::from(category == query % self.get_category_count());
        let adjective = self.draw_adjectives(query, false)[0];
        let title_match = f64::from(self.draw_adjectives(ad, true).contains(&adjective));
        let drift =
            self.draw_effect(Stream::Drift, [ad, 0]) * (day as f64 / self.day_count as f64 - 0.5);
        let ad_effect = 0.4 * draw_quality(0, category)
            + 0.6 * draw_quality(1, self.draw_store(ad))
            + 0.7 * draw_quality(2, ad);
        let pair_effect = 0.4 * draw_quality(3, query) + 0.3 * draw_quality(4 + query, ad);
        sigmoid(-4.5 + ad_effect + pair_effect + drift + same_category * (0.7 + 0.9 * title_match))
    }

    fn write_row(
        &self,
        text: &mut Vec<u8>,
        date: &str,
        [query, ad, impressions, clicks]: [u64; 4],
        user: (&str, u64),
    ) -> Result<()> {
        let [query_category, category] = [query, ad].map(|id| id % self.get_category_count());
        let get_vocabulary = |category: u64| {
            let index = category as usize;
            (ADJECTIVES[index % 2], NOUNS[index % NOUNS.len()], [" ", ""][index % 2])
        };
        let (words, noun, separator) = get_vocabulary(query_category);
        let adjective = words[self.draw_adjectives(query, false)[0]];
        write!(text, "{date}\t{adjective}{separator}{noun} {query}\t")?;
        write!(text, "ad{ad}\t{impressions}\t{clicks}\t")?;
        let (words, noun, separator) = get_vocabulary(category);
        let [a, b, c] = self.draw_adjectives(ad, true).map(|adjective| words[adjective]);
        write!(text, "{a}{separator}{b}{separator}{c}{separator}{noun}\t")?;
        write!(text, "store{}\tc{category}\tc{query_category}", self.draw_store(ad))?;
        if self.has_users {
            write!(text, "\t{}{}", user.0, user.1)?;
        }
        Ok(writeln!(text)?)
    }
}
