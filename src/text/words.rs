//! Splitting text into words.

use std::sync::LazyLock;

use jieba_rs::Jieba;
use unicode_normalization::char::is_combining_mark;

/// Loaded by the first Chinese text, so that nothing else waits for the dictionary.
static CHINESE_SEGMENTER: LazyLock<Jieba> = LazyLock::new(Jieba::new);

/// Calls `visit` with each word: a run of letters and digits, which may be joined as in
/// `high-heeled`, `men's` and `3.5`, or end as `c++` does. Chinese is segmented with a dictionary.
/// Between spaces, a token that is not valid UTF-8 is one word.
pub fn for_each_word<'a>(text: &'a [u8], mut visit: impl FnMut(&'a [u8])) {
    for token in text.split(u8::is_ascii_whitespace).filter(|token| !token.is_empty()) {
        if token.iter().all(u8::is_ascii_alphanumeric) {
            visit(token);
            continue;
        }
        let Ok(mut rest) = str::from_utf8(token) else {
            visit(token);
            continue;
        };
        while let Some(start) = rest.find(is_letter) {
            let run;
            (run, rest) = rest[start..].split_at(measure_run(&rest[start..]));
            if run.contains(is_han) {
                let words = CHINESE_SEGMENTER.cut(run, true).into_iter().map(|token| token.word);
                words
                    .filter(|word| word.contains(is_letter))
                    .map(str::as_bytes)
                    .for_each(&mut visit);
            } else {
                visit(run.as_bytes());
            }
        }
    }
}

/// The length of the run of letters that `text` starts with.
fn measure_run(text: &str) -> usize {
    let mut rest = text;
    loop {
        rest = rest.trim_start_matches(|c| is_letter(c) || is_combining_mark(c));
        match rest.strip_prefix(['-', '\'', '’', '.', '_', '&']) {
            Some(joined) if joined.starts_with(is_letter) => rest = joined,
            _ => break,
        }
    }
    let after_signs = rest.trim_start_matches(['+', '#']);
    text.len() - if after_signs.starts_with(is_letter) { rest.len() } else { after_signs.len() }
}

fn is_letter(c: char) -> bool {
    is_han(c) || c.is_alphanumeric()
}

fn is_han(c: char) -> bool {
    matches!(c, '\u{3400}'..='\u{4dbf}' | '\u{4e00}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{323af}')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn join_words(text: &[u8]) -> Vec<u8> {
        let mut words = Vec::new();
        for_each_word(text, |word| words.push(word));
        words.join(&b'|')
    }

    #[test]
    fn words_are_split_at_punctuation_and_by_dictionary() {
        for (text, expected) in [
            ("men's high-heeled shoes, (3.5cm)!", "men's|high-heeled|shoes|3.5cm"),
            ("c++ red+shoes -- a.", "c++|red|shoes|a"),
            ("新款连衣裙，iphone4手机\u{3000}T恤", "新款|连衣裙|iphone4|手机|T恤"),
            ("हिन्दी cafe\u{301}", "हिन्दी|cafe\u{301}"),
        ] {
            assert_eq!(String::from_utf8(join_words(text.as_bytes())).unwrap(), expected);
        }
        assert_eq!(join_words(b"a,\xff b,c"), b"a,\xff|b|c");
    }
}
