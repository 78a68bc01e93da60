//! A word cloud as SVG.
//!
//! The reader's fonts are unknown, so each word's width is estimated and then imposed with
//! `textLength`. Whatever font draws it, a word stays in its box.

use maud::html;
use unicode_normalization::char::is_combining_mark;

const MAX_WORDS: usize = 100;
const MAX_WORD_LENGTH: usize = 32;
const MIN_FONT_SIZE: f64 = 14.0;
const MAX_FONT_SIZE: f64 = 84.0;
/// A box's height, and the depth of its baseline, in font sizes.
const LINE_HEIGHT: f64 = 1.2;
const BASELINE: f64 = 0.95;
const GAP: f64 = 3.0;
const COLOURS: [&str; 6] = ["#1d4e89", "#c2410c", "#0f766e", "#7e22ce", "#9f1239", "#4d7c0f"];
const FONTS: &str = "Arial, Helvetica, 'Liberation Sans', 'PingFang SC', 'Microsoft YaHei', \
    'Noto Sans CJK SC', sans-serif";

#[derive(Default)]
pub struct WordCloud {
    words: Vec<(String, f64)>,
    is_full: bool,
}

/// The centre and half of each side.
#[derive(Clone, Copy)]
struct BoundingBox {
    x: f64,
    y: f64,
    half_width: f64,
    half_height: f64,
}

impl BoundingBox {
    fn overlaps(&self, other: &Self) -> bool {
        (self.x - other.x).abs() < self.half_width + other.half_width + 2.0 * GAP
            && (self.y - other.y).abs() < self.half_height + other.half_height + GAP / 2.0
    }
}

impl WordCloud {
    /// Words must arrive by descending count. Only the first [`MAX_WORDS`] positive ones are
    /// retained.
    #[inline]
    pub fn add_word(&mut self, word: &[u8], count: impl FnOnce() -> f64) {
        if !self.is_full {
            let count = count();
            self.words.extend((count > 0.0).then(|| (sanitize_word(word), count)));
            self.is_full = self.words.len() == MAX_WORDS || count <= 0.0;
        }
    }

    pub fn is_full(&self) -> bool {
        self.is_full
    }

    pub fn render_svg(&self) -> String {
        let max_count = self.words.first().map_or(1.0, |(_, count)| *count);
        let mut boxes: Vec<BoundingBox> = Vec::new();
        for (word, count) in &self.words {
            // The area of a letter is about proportional to the count.
            let size = MIN_FONT_SIZE + (MAX_FONT_SIZE - MIN_FONT_SIZE) * (count / max_count).sqrt();
            let width = word.chars().map(estimate_width_ems).sum::<f64>().max(0.3) * size.round();
            boxes.push(find_free_box(width.ceil(), size.round() * LINE_HEIGHT, &boxes));
        }
        let measure_extent = |edge: fn(&BoundingBox) -> f64| {
            boxes.iter().map(edge).fold(0.0, f64::max).ceil() + 16.0
        };
        let (left, top) =
            (measure_extent(|p| p.half_width - p.x), measure_extent(|p| p.half_height - p.y));
        let width = left + measure_extent(|p| p.half_width + p.x);
        let height = top + measure_extent(|p| p.half_height + p.y);
        let svg = html! {
            svg xmlns="http://www.w3.org/2000/svg" width=(width) height=(height)
                viewBox={ "0 0 " (width) " " (height) } font-family=(FONTS) role="img"
                aria-label="Word cloud" {
                rect width="100%" height="100%" fill="white" {}
                @for (index, ((word, count), bounds)) in self.words.iter().zip(&boxes).enumerate() {
                    @let size = (2.0 * bounds.half_height / LINE_HEIGHT).round();
                    g {
                        title { (word) ": " (count) }
                        text x=(format!("{:.1}", left + bounds.x - bounds.half_width))
                            y=(format!("{:.1}", top + bounds.y - bounds.half_height + BASELINE * size))
                            font-size=(size) fill=(COLOURS[index % COLOURS.len()])
                            textLength=(2.0 * bounds.half_width) lengthAdjust="spacingAndGlyphs"
                            xml:space="preserve" { (word) }
                    }
                    "\n"
                }
            }
        };
        svg.into_string() + "\n"
    }
}

/// The first box that overlaps none of `occupied`, on an elliptical spiral from the centre.
fn find_free_box(width: f64, height: f64, occupied: &[BoundingBox]) -> BoundingBox {
    let mut bounds =
        BoundingBox { x: 0.0, y: 0.0, half_width: width / 2.0, half_height: height / 2.0 };
    let (mut angle, start) = (0.0f64, 2.4 * occupied.len() as f64);
    while occupied.iter().any(|other| other.overlaps(&bounds)) {
        // Turns and steps are both a few pixels apart.
        let radius = 0.5 * angle;
        (bounds.x, bounds.y) =
            (1.7 * radius * (start + angle).cos(), radius * (start + angle).sin());
        angle += 3.0 / (radius + 6.0);
    }
    bounds
}

/// Truncates `word`, and replaces the characters that XML forbids.
fn sanitize_word(word: &[u8]) -> String {
    let text = String::from_utf8_lossy(&word[..word.len().min(8 * MAX_WORD_LENGTH)]);
    let mut letters = text.chars().map(|c| match c {
        '\t' => ' ',
        '\u{fffe}' | '\u{ffff}' => char::REPLACEMENT_CHARACTER,
        _ if c.is_control() => char::REPLACEMENT_CHARACTER,
        _ => c,
    });
    let mut truncated: String = letters.by_ref().take(MAX_WORD_LENGTH).collect();
    truncated.extend(letters.next().map(|_| '…'));
    truncated
}

/// Approximates a common sans-serif font, so that `textLength` distorts little.
fn estimate_width_ems(c: char) -> f64 {
    match c {
        'i' | 'j' | 'l' | '\'' | '|' => 0.23,
        'f' | 't' | 'I' | ' ' | '.' | ',' | ':' | ';' | '!' | '/' => 0.28,
        'r' | '-' | '(' | ')' | '"' => 0.34,
        'c' | 'k' | 's' | 'v' | 'x' | 'y' | 'z' | 'J' => 0.5,
        'w' => 0.72,
        'm' | 'M' | 'W' | '%' | '@' => 0.86,
        _ if is_combining_mark(c) => 0.0,
        '\u{2000}'.. => 1.0,
        _ if c.is_uppercase() => 0.7,
        _ => 0.56,
    }
}
