//! Splitting bytes into lines as Hadoop does: at LF, CRLF and a lone CR.

use std::io::{ErrorKind, Read};

use anyhow::{Context, Result, ensure};
use memchr::{memchr2, memrchr2};

use crate::encoding::{LINE_TOO_LONG, MAX_LINE_BYTES};

pub const BUFFER_BYTES: usize = 128 << 10;

/// Visits blocks of complete lines as they arrive. The last line may have no terminator.
pub fn for_each_block(
    mut reader: impl Read,
    name: &str,
    mut visit: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let (mut buffer, mut filled) = (vec![0; BUFFER_BYTES], 0);
    loop {
        if filled == buffer.len() {
            ensure!(filled < MAX_LINE_BYTES, "{name}: {LINE_TOO_LONG}");
            buffer.resize(2 * filled, 0);
        }
        let searched = filled.saturating_sub(1);
        filled += match reader.read(&mut buffer[filled..]) {
            Ok(0) => return if filled == 0 { Ok(()) } else { visit(&buffer[..filled]) },
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            read => read.with_context(|| format!("cannot read {name}"))?,
        };
        // A final CR may be half of a CRLF, so it is left for the next block.
        let end = filled - usize::from(buffer[filled - 1] == b'\r');
        if let Some(last) = memrchr2(b'\n', b'\r', &buffer[searched..end]) {
            let length = searched + last + 1;
            visit(&buffer[..length])?;
            buffer.copy_within(length..filled, 0);
            filled -= length;
        }
    }
}

/// The lines of a block, each with the length of its terminator.
#[inline]
pub fn split_lines(mut block: &[u8]) -> impl Iterator<Item = (&[u8], usize)> {
    std::iter::from_fn(move || {
        if block.is_empty() {
            return None;
        }
        let (line, rest) = block.split_at(memchr2(b'\n', b'\r', block).unwrap_or(block.len()));
        let terminator = if rest.starts_with(b"\r\n") { 2 } else { rest.len().min(1) };
        block = &rest[terminator..];
        Some((line, terminator))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_do_not_depend_on_how_the_bytes_arrive() {
        let text = b"a\r\nb\r\r\n\nc\rd";
        for offset in 0..text.len() {
            let mut actual = Vec::new();
            let collect = |block: &[u8]| {
                actual.extend(split_lines(block).map(|(line, _)| line.to_vec()));
                Ok(())
            };
            for_each_block(text[..offset].chain(&text[offset..]), "text", collect).unwrap();
            assert_eq!(
                actual,
                ["a", "b", "", "", "c", "d"].map(str::as_bytes),
                "split at {offset}"
            );
        }
    }
}
