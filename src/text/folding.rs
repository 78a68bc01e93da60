//! Normalising the case, width and white space of text.

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::decompose_compatible;

#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Folding {
    /// `iPhone` becomes `iphone`.
    pub case: bool,
    /// `Ａ１` becomes `A1`, and `ｶﾞ` becomes `ガ`. Unlike NFKC, this leaves `²` and `①` alone.
    pub width: bool,
    /// A run of white space becomes one space, or none at either end.
    pub spaces: bool,
}

impl Folding {
    pub const NONE: Self = Self { case: false, width: false, spaces: false };
    pub const ALL: Self = Self { case: true, width: true, spaces: true };

    /// Appends the folded text. Invalid UTF-8 keeps its case and width: in an unknown encoding,
    /// a byte that looks like a letter may be half of a character.
    pub fn append_folded(self, text: &[u8], folded: &mut Vec<u8>) {
        if self == Self::NONE || text.is_ascii() {
            return self.append_bytes(text, folded);
        }
        match str::from_utf8(text) {
            Err(_) => Self { case: false, ..self }.append_bytes(text, folded),
            // These bytes start U+4000 to U+9FFF, the common Chinese characters, where nothing folds.
            Ok(_) if text.iter().all(|byte| matches!(byte, ..0xc0 | 0xe4..=0xe9)) => {
                self.append_bytes(text, folded)
            }
            Ok(text) if self.width && text.contains(is_width_variant) => {
                let mut normalised = String::with_capacity(text.len());
                text.chars().for_each(|c| match is_width_variant(c) {
                    true => decompose_compatible(c, |part| normalised.push(part)),
                    false => normalised.push(c),
                });
                // Half-width kana carry their voicing marks as separate characters.
                match text.contains(['\u{ff9e}', '\u{ff9f}']) {
                    true => self.append_chars(normalised.nfc(), folded),
                    false => self.append_chars(normalised.chars(), folded),
                }
            }
            Ok(text) => self.append_chars(text.chars(), folded),
        }
    }

    fn append_bytes(self, text: &[u8], folded: &mut Vec<u8>) {
        let start = folded.len();
        folded.resize(start + text.len(), 0);
        let (output, mut length, mut follows_space) = (&mut folded[start..], 0, true);
        // Without branches, which would be mispredicted at every word.
        for &byte in text {
            let is_space = self.spaces & matches!(byte, b' ' | b'\t'..=b'\r');
            let letter = byte | u8::from(self.case & byte.is_ascii_uppercase()) << 5;
            output[length] = std::hint::select_unpredictable(is_space, b' ', letter);
            length += usize::from(!(is_space & follows_space));
            follows_space = is_space;
        }
        folded.truncate(start + length.saturating_sub(usize::from(follows_space)));
    }

    fn append_chars(self, text: impl Iterator<Item = char>, folded: &mut Vec<u8>) {
        let mut push = |c: char| folded.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes());
        let (mut has_started, mut has_pending_space) = (false, false);
        for c in text {
            if self.spaces && c.is_whitespace() {
                has_pending_space = has_started;
                continue;
            }
            if std::mem::take(&mut has_pending_space) {
                push(' ');
            }
            has_started = true;
            match c {
                // Σ has two lower-case forms.
                'ς' if self.case => push('σ'),
                _ if self.case => c.to_lowercase().for_each(&mut push),
                _ => push(c),
            }
        }
    }
}

fn is_width_variant(c: char) -> bool {
    matches!(c, '\u{3000}' | '\u{ff01}'..='\u{ffee}')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fold_text(folding: Folding, text: impl AsRef<[u8]>) -> Vec<u8> {
        let mut folded = b">".to_vec();
        folding.append_folded(text.as_ref(), &mut folded);
        folded.split_off(1)
    }

    #[test]
    fn each_folding_removes_its_own_difference_only() {
        let text = " ＩPhone\u{3000} ｶﾞ² ΟΔΟΣ οδος\t";
        for (folding, expected) in [
            (Folding::NONE, text),
            (Folding { case: true, ..Folding::NONE }, " ｉphone\u{3000} ｶﾞ² οδοσ οδοσ\t"),
            (Folding { width: true, ..Folding::NONE }, " IPhone  ガ² ΟΔΟΣ οδος\t"),
            (Folding { spaces: true, ..Folding::NONE }, "ＩPhone ｶﾞ² ΟΔΟΣ οδος"),
            (Folding::ALL, "iphone ガ² οδοσ οδοσ"),
        ] {
            assert_eq!(fold_text(folding, text), expected.as_bytes(), "{folding:?}");
        }
        assert_eq!(fold_text(Folding::ALL, "  Red \t Shoes "), b"red shoes");
    }

    #[test]
    fn invalid_utf8_keeps_its_case() {
        // Two different characters of GBK.
        assert_eq!(fold_text(Folding::ALL, b" \x81A  \x81a"), b"\x81A \x81a");
    }
}
