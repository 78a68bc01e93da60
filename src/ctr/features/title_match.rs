//! Which words of a query are in an ad's title.

use bytemuck::{Pod, Zeroable};
use hashbrown::HashMap;

use crate::text::{Folding, for_each_word};

const MAX_CACHED_QUERIES: usize = 1 << 17;

/// `word_count` is 0 if the title is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct TitleMatch {
    pub matched_count: u8,
    pub word_count: u8,
}

impl TitleMatch {
    pub fn get_fraction(self) -> Option<f64> {
        (self.word_count > 0).then(|| f64::from(self.matched_count) / f64::from(self.word_count))
    }
}

#[derive(Default)]
pub struct TitleMatcher {
    /// The words of recent queries by id, each followed by a space. Segmenting Chinese is slow.
    cache: HashMap<u64, Vec<u8>>,
    words: Vec<u8>,
    folded: Vec<u8>,
}

impl TitleMatcher {
    pub fn match_title(&mut self, query_id: u64, query: &[u8], title: &[u8]) -> TitleMatch {
        let Self { cache, words, folded } = self;
        let mut segment_query = |words: &mut Vec<u8>| {
            folded.clear();
            Folding { spaces: false, ..Folding::ALL }.append_folded(query, folded);
            for_each_word(folded, |word| words.extend(word.iter().chain(b" ")));
        };
        if title.is_empty() {
            return TitleMatch::default();
        } else if cache.len() == MAX_CACHED_QUERIES {
            cache.clear();
        }
        words.clear();
        if query.is_ascii() {
            segment_query(words);
        } else if let Some(cached) = cache.get(&query_id) {
            words.clone_from(cached);
        } else {
            segment_query(words);
            cache.insert(query_id, words.clone());
        }
        folded.clear();
        Folding { spaces: false, ..Folding::ALL }.append_folded(title, folded);
        let mut result = TitleMatch::default();
        for word in words.split(|byte| *byte == b' ').filter(|word| !word.is_empty()).take(255) {
            result.word_count += 1;
            result.matched_count += u8::from(has_word(folded, word));
        }
        result
    }
}

/// A Chinese word matches at any offset, since the dictionary may segment the title differently.
fn has_word(title: &[u8], word: &[u8]) -> bool {
    let is_inside_word = |before: &[u8], after: &[u8]| {
        let width = if before.last().is_some_and(u8::is_ascii) { 1 } else { 2 };
        starts_with_letter(after)
            && starts_with_letter(&before[before.len().saturating_sub(width)..])
    };
    memchr::memchr_iter(word[0], title).any(|offset| {
        let (before, rest) = title.split_at(offset);
        rest.strip_prefix(word)
            .is_some_and(|after| !is_inside_word(before, word) && !is_inside_word(word, after))
    })
}

/// Only letters of 1 or 2 bytes in UTF-8 count: their scripts separate words with spaces.
fn starts_with_letter(text: &[u8]) -> bool {
    match text {
        [first @ ..0x80, ..] => first.is_ascii_alphanumeric(),
        [0xc2..0xe0, _, ..] => {
            str::from_utf8(&text[..2]).is_ok_and(|letter| letter.starts_with(char::is_alphanumeric))
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_words_match_in_any_case_and_chinese_matches_anywhere() {
        let mut matcher = TitleMatcher::default();
        for (id, (query, title, matched_count, word_count)) in [
            ("red Shoes", "SHOES, tired-looking", 1, 2),
            ("кот café", "котлета cafés", 0, 2),
            ("新款连衣裙", "夏季连衣裙女装", 1, 2),
            ("ｉＰｈｏｎｅ手机", "苹果iphone手机壳", 2, 2),
            ("shoes", "", 0, 0),
        ]
        .into_iter()
        .enumerate()
        {
            let result = matcher.match_title(id as u64, query.as_bytes(), title.as_bytes());
            assert_eq!(result, TitleMatch { matched_count, word_count }, "{query}");
        }
    }
}
