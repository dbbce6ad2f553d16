//! Reads a tracker's list of entries, plain or compressed, without ever holding it decompressed.

use base64::prelude::*;
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, Error, SeqAccess, Visitor},
};
use serde_json::Value;
use std::{
    fmt,
    io::{self, BufReader, Read},
    marker::PhantomData,
};

pub const SIZE_LIMIT: u64 = 64 << 20;
const ENTRY_LIMIT: usize = 50_000;

/// The decoders' own words are left out, as they quote the payload.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Undecodable {
    #[error("its compression.type is neither gzip nor zstd")]
    UnknownCodec,
    #[error("its compression.data is not base64")]
    NotBase64,
    #[error("its compression.data is damaged or cut short")]
    Damaged,
    #[error("it is larger than 64 MiB when decompressed")]
    TooLarge,
    #[error("it is not a list of at most 50,000 entries with the usual fields")]
    NotEntries,
}

pub struct Payload<'a> {
    form: Form<'a>,
    /// Decompressed; 0 if it is plain.
    pub size: u64,
}

enum Form<'a> {
    Plain(&'a Value),
    Gzip(Vec<u8>),
    Zstd(Vec<u8>),
}

impl<'a> Payload<'a> {
    /// Measures it first, which refuses a huge one sooner than parsing would.
    pub fn open(spec: &'a Value) -> Result<Self, Undecodable> {
        let bytes = || {
            let text = spec["compression"]["data"].as_str().unwrap_or_default().split_whitespace();
            BASE64_STANDARD.decode(text.collect::<String>()).map_err(|_| Undecodable::NotBase64)
        };
        let form = match spec["compression"]["type"].as_str().unwrap_or_default() {
            "" => Form::Plain(&spec["managedResources"]),
            "gzip" => Form::Gzip(bytes()?),
            "zstd" => Form::Zstd(bytes()?),
            _ => return Err(Undecodable::UnknownCodec),
        };
        let size =
            form.reader().and_then(|reader| io::copy(&mut reader.take(SIZE_LIMIT + 1), &mut io::sink()));
        match size.map_err(|_| Undecodable::Damaged)? {
            size if size > SIZE_LIMIT => Err(Undecodable::TooLarge),
            size => Ok(Self { form, size }),
        }
    }

    /// `T` takes the fields that it needs from each entry.
    pub fn entries<T: DeserializeOwned>(&self) -> Result<Vec<T>, Undecodable> {
        let list = match &self.form {
            Form::Plain(list) => Option::<Bounded<T>>::deserialize(*list),
            form => serde_json::from_reader(BufReader::new(form.reader().map_err(|_| Undecodable::Damaged)?)),
        };
        Ok(list.map_err(|_| Undecodable::NotEntries)?.map_or_else(Vec::new, |list| list.0))
    }
}

impl Form<'_> {
    fn reader(&self) -> io::Result<Box<dyn Read + '_>> {
        Ok(match self {
            Self::Plain(_) => Box::new(io::empty()),
            Self::Gzip(bytes) => Box::new(flate2::bufread::MultiGzDecoder::new(&**bytes)),
            Self::Zstd(bytes) => {
                let mut decoder = zstd::Decoder::with_buffer(&**bytes)?;
                decoder.window_log_max(SIZE_LIMIT.ilog2())?;
                Box::new(decoder)
            }
        })
    }
}

/// Three bytes of `{},` would otherwise cost hundreds.
struct Bounded<T>(Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Bounded<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(List(PhantomData))
    }
}

struct List<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for List<T> {
    type Value = Bounded<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let list: Vec<T> = std::iter::from_fn(|| items.next_element().transpose())
            .take(ENTRY_LIMIT + 1)
            .collect::<Result<_, _>>()?;
        if list.len() > ENTRY_LIMIT { Err(A::Error::custom("too many")) } else { Ok(Bounded(list)) }
    }
}
