//! Protocol Buffers at the wire level. Generated code would drop unknown fields in an edit, and
//! would let a few bytes of empty messages take gigabytes.

use std::cell::Cell;

use anyhow::{Context, Result};

use crate::base::limits::YAML_NODES;

const DAMAGED: &str = "it is not a Helm 2 record, or it is damaged";

const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const BYTES: u64 = 2;
const FIXED_32: u64 = 5;

/// How many more fields and values a record may be decoded into.
pub struct NodeBudget(Cell<usize>);

impl NodeBudget {
    pub fn new() -> Self {
        Self(Cell::new(YAML_NODES))
    }

    pub fn spend(&self, nodes: usize) -> Result<()> {
        let left = self.0.get().checked_sub(nodes);
        self.0.set(
            left.with_context(|| format!("it holds more than the limit of {YAML_NODES} nodes"))?,
        );
        Ok(())
    }
}

struct WireField<'a> {
    number: u64,
    content: WireValue<'a>,
    encoded: &'a [u8],
}

enum WireValue<'a> {
    Integer(u64),
    Bytes(&'a [u8]),
    Other,
}

/// One level of a message. A field that is absent reads as zero or empty.
pub struct Message<'a> {
    fields: Vec<WireField<'a>>,
    pub budget: &'a NodeBudget,
}

impl<'a> Message<'a> {
    pub fn parse(mut rest: &'a [u8], budget: &'a NodeBudget) -> Result<Self> {
        let mut fields = Vec::new();
        while !rest.is_empty() {
            budget.spend(1)?;
            fields.push(take_field(&mut rest).context(DAMAGED)?);
        }
        Ok(Self { fields, budget })
    }

    fn contents(&self, number: u64) -> impl Iterator<Item = &WireValue<'a>> {
        let fields = self.fields.iter().filter(move |f| f.number == number);
        fields.map(|field| &field.content)
    }

    fn all_bytes(&self, number: u64) -> impl Iterator<Item = &'a [u8]> {
        self.contents(number).filter_map(|content| match content {
            WireValue::Bytes(bytes) => Some(*bytes),
            _ => None,
        })
    }

    pub fn integer(&self, number: u64) -> u64 {
        match self.contents(number).last() {
            Some(WireValue::Integer(integer)) => *integer,
            _ => 0,
        }
    }

    /// Reads a repeated integer field, whether it is packed or not.
    pub fn integers(&self, number: u64) -> Result<Vec<u64>> {
        let mut integers = Vec::new();
        for content in self.contents(number) {
            match *content {
                WireValue::Integer(integer) => integers.push(integer),
                WireValue::Bytes(mut packed) => {
                    self.budget.spend(packed.len())?;
                    while !packed.is_empty() {
                        integers.push(take_varint(&mut packed).context(DAMAGED)?);
                    }
                }
                WireValue::Other => {}
            }
        }
        Ok(integers)
    }

    pub fn bytes(&self, number: u64) -> &'a [u8] {
        self.all_bytes(number).last().unwrap_or_default()
    }

    pub fn text(&self, number: u64) -> String {
        String::from_utf8_lossy(self.bytes(number)).into_owned()
    }

    pub fn texts(&self, number: u64) -> Vec<String> {
        let texts = self.all_bytes(number).map(String::from_utf8_lossy);
        texts.map(String::from).collect()
    }

    pub fn message(&self, number: u64) -> Result<Self> {
        Self::parse(self.bytes(number), self.budget)
    }

    pub fn messages(&self, number: u64) -> Result<Vec<Self>> {
        self.all_bytes(number)
            .map(|bytes| Self::parse(bytes, self.budget))
            .collect()
    }

    /// Encodes this message, with `changes` in place of the fields that have the same numbers.
    pub fn with(&self, changes: &[EncodedField]) -> Vec<u8> {
        let numbers: std::collections::HashSet<_> = changes.iter().map(|c| c.number).collect();
        let kept = self.fields.iter().filter(|f| !numbers.contains(&f.number));
        let mut parts: Vec<_> = kept.map(|field| (field.number, field.encoded)).collect();
        parts.extend(changes.iter().map(|c| (c.number, c.encoded.as_slice())));
        parts.sort_by_key(|(number, _)| *number);
        let parts: Vec<_> = parts.into_iter().map(|(_, encoded)| encoded).collect();
        parts.concat()
    }
}

/// A field to be written.
pub struct EncodedField {
    number: u64,
    encoded: Vec<u8>,
}

impl EncodedField {
    pub fn integer(number: u64, integer: u64) -> Self {
        let encoded = [varint(number << 3 | VARINT), varint(integer)].concat();
        Self { number, encoded }
    }

    pub fn bytes(number: u64, bytes: impl AsRef<[u8]>) -> Self {
        let bytes = bytes.as_ref();
        let (key, length) = (varint(number << 3 | BYTES), varint(bytes.len() as u64));
        let encoded = [key.as_slice(), &length, bytes].concat();
        Self { number, encoded }
    }
}

fn take_field<'a>(rest: &mut &'a [u8]) -> Option<WireField<'a>> {
    let start = *rest;
    let key = take_varint(rest)?;
    let content = match key & 7 {
        VARINT => WireValue::Integer(take_varint(rest)?),
        BYTES => {
            let length = usize::try_from(take_varint(rest)?).ok()?;
            WireValue::Bytes(rest.split_off(..length)?)
        }
        FIXED_64 => rest.split_off(..8).map(|_| WireValue::Other)?,
        FIXED_32 => rest.split_off(..4).map(|_| WireValue::Other)?,
        _ => return None,
    };
    Some(WireField {
        number: Some(key >> 3).filter(|&number| number != 0)?,
        content,
        encoded: start.get(..start.len() - rest.len())?,
    })
}

fn take_varint(rest: &mut &[u8]) -> Option<u64> {
    let mut integer = 0;
    for shift in (0..64).step_by(7) {
        let byte = *rest.split_off_first()?;
        integer |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(integer);
        }
    }
    None
}

fn varint(mut integer: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while integer >= 0x80 {
        bytes.push(integer as u8 | 0x80);
        integer >>= 7;
    }
    bytes.push(integer as u8);
    bytes
}
