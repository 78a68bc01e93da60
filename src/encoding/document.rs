//! Versioned JSON files: models, rounds and checkpoints.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::os::output::Output;

const FORMAT_PREFIX: &str = "shardfit-";

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    format: String,
    version: u32,
    content: T,
}

pub trait Document: Serialize + DeserializeOwned {
    /// One word for the kind of file, such as `model`.
    const KIND: &'static str;
    const VERSION: u32;
    /// A kind of file that users confuse with this one, and the error message for it.
    const CONFUSABLE_KIND: Option<(&'static str, &'static str)> = None;

    fn save(&self, path: &Path) -> Result<()> {
        Self::save_content(self, path)
    }

    /// For `content` that is serialised as `Self` is, but borrows its parts.
    fn save_content(content: &impl Serialize, path: &Path) -> Result<()> {
        let mut output = Output::create(path)?;
        let envelope =
            Envelope { format: get_format_name::<Self>(), version: Self::VERSION, content };
        serde_json::to_writer(&mut output, &envelope).map_err(std::io::Error::from)?;
        output.write_all(b"\n")?;
        output.commit_durably()
    }

    /// Whether a file that starts with `prefix` can be of this kind.
    fn may_start_with(prefix: &[u8]) -> bool {
        is_json_object(prefix)
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        parse_document(bytes)
    }

    fn load(path: &Path) -> Result<Self> {
        let read = || {
            let (mut file, mut bytes) = (File::open(path)?, Vec::new());
            (&mut file).take(1 << 12).read_to_end(&mut bytes)?;
            // A data file that was given by mistake may be larger than memory.
            if Self::may_start_with(&bytes) {
                file.read_to_end(&mut bytes)?;
            }
            Self::decode(&bytes)
        };
        read().with_context(|| format!("cannot read the {} file {}", Self::KIND, path.display()))
    }
}

pub fn is_json_object(prefix: &[u8]) -> bool {
    prefix.trim_ascii_start().starts_with(b"{")
}

fn get_format_name<D: Document>() -> String {
    format!("{FORMAT_PREFIX}{}", D::KIND)
}

pub fn parse_document<D: Document>(json: &[u8]) -> Result<D> {
    match serde_json::from_slice::<Envelope<D>>(json) {
        Ok(envelope) => check_header::<D, _>(&envelope).map(|()| envelope.content),
        Err(error) => {
            // The header explains a failure better than the first unknown field does.
            match serde_json::from_slice::<Envelope<Option<serde::de::IgnoredAny>>>(json) {
                Ok(envelope) => check_header::<D, _>(&envelope)?,
                Err(_) => bail!("it is corrupt, or not a shardfit {} ({error})", D::KIND),
            }
            bail!("it is corrupt ({error})")
        }
    }
}

fn check_header<D: Document, T>(envelope: &Envelope<T>) -> Result<()> {
    if let Some((kind, message)) = D::CONFUSABLE_KIND {
        ensure!(envelope.format.strip_prefix(FORMAT_PREFIX) != Some(kind), message);
    }
    let expected = get_format_name::<D>();
    ensure!(envelope.format == expected, "its format is {:?}, not {expected:?}", envelope.format);
    ensure!(
        envelope.version <= D::VERSION,
        "a newer shardfit wrote it in format version {}, and this one reads up to {}; please upgrade",
        envelope.version,
        D::VERSION
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Example {
        weight: f64,
    }

    impl Document for Example {
        const KIND: &'static str = "example";
        const VERSION: u32 = 2;
        const CONFUSABLE_KIND: Option<(&'static str, &'static str)> =
            Some(("twin", "use the twin command"));
    }

    fn parse_example(kind: &str, version: u32, content: &str) -> Result<Example> {
        parse_document(
            format!(r#"{{"format":"shardfit-{kind}","version":{version},"content":{content}}}"#)
                .as_bytes(),
        )
    }

    #[test]
    fn a_saved_document_has_a_header_and_loads_again() {
        let directory = tempfile::tempdir().unwrap();
        let (path, example) = (directory.path().join("example"), Example { weight: 0.1 });
        example.save(&path).unwrap();
        let expected = r#"{"format":"shardfit-example","version":2,"content":{"weight":0.1}}"#;
        assert_eq!(std::fs::read_to_string(&path).unwrap().trim_end(), expected);
        assert_eq!(Example::load(&path).unwrap(), example);
    }

    #[test]
    fn an_older_version_is_accepted() {
        assert_eq!(
            parse_example("example", 1, r#"{"weight":2}"#).unwrap(),
            Example { weight: 2.0 }
        );
    }

    #[test]
    fn a_wrong_header_is_reported_whether_or_not_the_content_parses() {
        for (kind, version, expected) in [
            ("other", 2, r#"its format is "shardfit-other", not "shardfit-example""#),
            ("twin", 2, "use the twin command"),
            ("example", 3, "version 3, and this one reads up to 2"),
        ] {
            for content in [r#"{"weight":2}"#, "[]"] {
                let message = parse_example(kind, version, content).unwrap_err().to_string();
                assert!(message.contains(expected), "{message}");
            }
        }
    }

    #[test]
    fn corrupt_content_is_distinguished_from_a_foreign_file() {
        let message = parse_example("example", 2, "{}").unwrap_err().to_string();
        assert!(message.contains("missing field `weight`") && !message.contains("not a shardfit"));
        let message = parse_document::<Example>(b"1 1:0.5\n").unwrap_err().to_string();
        assert!(message.contains("not a shardfit example"), "{message}");
    }
}
