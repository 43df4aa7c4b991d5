//! The backup's JSON, read and written one record at a time.

use crate::manifest::Object;
use anyhow::{Result, bail, ensure};
use encoding_rs_io::DecodeReaderBytes;
use serde::Deserializer;
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use std::fmt;
use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Write};

/// The key of the format's version. It is on the `List` itself, where kubectl ignores it.
const FORMAT_KEY: &str = "tillermanBackup";
const FORMAT: u64 = 1;

pub struct BackupWriter {
    out: BufWriter<File>,
    count: usize,
}

impl BackupWriter {
    pub fn new(file: File) -> Result<Self> {
        let mut out = BufWriter::new(file);
        write!(
            out,
            r#"{{"apiVersion":"v1","kind":"List","{FORMAT_KEY}":{FORMAT},"items":["#
        )?;
        Ok(Self { out, count: 0 })
    }

    pub fn add(&mut self, item: &Value) -> Result<()> {
        let separator = if self.count == 0 { "" } else { "," };
        write!(self.out, "{separator}\n{item}")?;
        self.count += 1;
        Ok(())
    }

    /// The file, and the number of its records.
    pub fn finish(mut self) -> Result<(File, usize)> {
        self.out.write_all(b"\n]}\n")?;
        Ok((self.out.into_inner()?, self.count))
    }
}

pub fn read(file: impl Read, mut visit: impl FnMut(Object) -> Result<()>) -> Result<()> {
    let reader = BufReader::new(DecodeReaderBytes::new(file));
    let mut failure = None;
    let mut json = serde_json::Deserializer::from_reader(reader);
    let format = json.deserialize_map(ListVisitor(ItemsVisitor {
        visit: &mut visit,
        failure: &mut failure,
    }));
    let format = format.and_then(|format| json.end().map(|()| format));
    if let Some(failure) = failure {
        return Err(failure);
    }
    match format {
        Ok(Some(format)) => ensure!(
            format == FORMAT,
            "the file there has format {format}, and this tillerman reads only {FORMAT}"
        ),
        Err(error) if error.is_io() => return Err(error.into()),
        // serde's message is not passed on, since it can quote a secret from the file.
        _ => bail!("the file there is not a backup of tillerman's, or it is damaged"),
    }
    Ok(())
}

/// Visits the whole file, and returns the version of its format.
struct ListVisitor<'a>(ItemsVisitor<'a>);

struct ItemsVisitor<'a> {
    visit: &'a mut dyn FnMut(Object) -> Result<()>,
    failure: &'a mut Option<anyhow::Error>,
}

impl<'de> Visitor<'de> for ListVisitor<'_> {
    type Value = Option<u64>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a List")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut format = None;
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                FORMAT_KEY => format = Some(map.next_value()?),
                "items" if format.is_none_or(|format| format == FORMAT) => {
                    map.next_value_seed(&mut self.0)?;
                }
                _ => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(format)
    }
}

impl<'de> DeserializeSeed<'de> for &mut ItemsVisitor<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for &mut ItemsVisitor<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of records")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element()? {
            if let Err(failure) = (self.visit)(item) {
                *self.failure = Some(failure);
                return Err(de::Error::custom("stopped"));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count(text: &[u8]) -> Result<usize, String> {
        let mut count = 0;
        let counted = read(text, |_| {
            count += 1;
            Ok(())
        });
        counted.map(|()| count).map_err(|error| error.to_string())
    }

    #[test]
    fn a_backup_opens_as_an_editor_saves_it() {
        let saved = "\u{feff}{\r\n  \"items\": [{}, {}],\r\n  \"tillermanBackup\": 1\r\n}\r\n";
        assert_eq!(count(saved.as_bytes()), Ok(2));
        let utf16 = Vec::from_iter(saved.encode_utf16().flat_map(u16::to_le_bytes));
        assert_eq!(count(&utf16), Ok(2));
    }

    #[test]
    fn other_files_are_refused_without_being_quoted() {
        let newer = count(br#"{"tillermanBackup": 2, "items": {}}"#).unwrap_err();
        assert!(newer.contains("format 2"));
        for other in [
            r#"{"kind": "List", "items": []}"#,
            r#"{"tillermanBackup": 1, "items": [{}"#,
            r#"{"tillermanBackup": 1, "items": []} more"#,
            r#""hunter2""#,
        ] {
            let error = count(other.as_bytes()).unwrap_err();
            assert!(error.contains("not a backup") && !error.contains("hunter2"));
        }
    }
}
