//! The layers around a record: a field of a Secret or ConfigMap, base64 and gzip.

use crate::manifest::Object;
use std::io::{Read, Write};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::{Compression, bufread::GzDecoder, write::GzEncoder};
use serde_json::Value;

use super::Driver;
use crate::base::limits::{MIB, UNPACKED_BYTES};

const GZIP_MAGIC: [u8; 3] = [0x1f, 0x8b, 0x08];
/// Deflate cannot compress by more than this factor.
const GREATEST_RATIO: usize = 1032;
/// Kubernetes' limit on the data of a Secret or ConfigMap.
const OBJECT_BYTES: usize = MIB;

pub fn open(driver: Driver, object: &Object) -> Result<Vec<u8>> {
    let field = object.pointer("/data/release").and_then(Value::as_str);
    let mut bytes = from_base64(field.context("it has no `data.release`")?.as_bytes())?;
    if driver == Driver::Secret {
        bytes = from_base64(&bytes)?;
    }
    if bytes.starts_with(&GZIP_MAGIC) {
        gunzip(&bytes)
    } else {
        Ok(bytes)
    }
}

/// Encodes a payload for `data.release`. The same payload always gives the same text.
pub fn seal(driver: Driver, payload: &[u8]) -> Result<String> {
    let mut stored = gzip(payload, Compression::default())?;
    if stored.len() > OBJECT_BYTES {
        stored = gzip(payload, Compression::best())?;
    }
    ensure!(
        stored.len() <= OBJECT_BYTES,
        "it would be larger than Kubernetes' limit of 1 MiB for one object"
    );
    Ok(match driver {
        Driver::Secret => BASE64_STANDARD.encode(stored),
        Driver::ConfigMap => stored,
    })
}

fn gzip(payload: &[u8], level: Compression) -> Result<String> {
    let mut encoder = GzEncoder::new(Vec::new(), level);
    encoder.write_all(payload)?;
    Ok(BASE64_STANDARD.encode(encoder.finish()?))
}

fn from_base64(text: &[u8]) -> Result<Vec<u8>> {
    // Go skips line breaks, and a record that was fixed by hand often has them.
    let unwrapped = |_| {
        let mut text = text.to_vec();
        text.retain(|byte| !b"\r\n".contains(byte));
        BASE64_STANDARD.decode(text)
    };
    let bytes = BASE64_STANDARD.decode(text).or_else(unwrapped);
    bytes.ok().context("`data.release` is not base64")
}

/// Decompresses no more than the size in the gzip trailer, so that a decompression bomb is refused
/// before it is unpacked.
fn gunzip(packed: &[u8]) -> Result<Vec<u8>> {
    const DAMAGED: &str = "its gzip data is damaged";

    let size = u32::from_le_bytes(*packed.last_chunk().context(DAMAGED)?) as usize;
    ensure!(size / GREATEST_RATIO <= packed.len(), DAMAGED);
    ensure!(
        size <= UNPACKED_BYTES,
        "unpacked, it is larger than the limit of {} MiB",
        UNPACKED_BYTES / MIB
    );
    let mut payload = Vec::with_capacity(size + 1);
    let mut reader = GzDecoder::new(packed).take(size as u64 + 1);
    ensure!(reader.read_to_end(&mut payload).ok() == Some(size), DAMAGED);
    Ok(payload)
}
