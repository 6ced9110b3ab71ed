//! A snapshot's files as text. Those that have not changed since the last time are not read again.

use std::collections::HashMap;
use std::sync::Arc;

use bid_core::breakdown::project::Texts;
use bid_core::journal::Objects;
use bid_core::{Digest, Result};

const TOTAL_BYTES: u64 = 64 << 20;

/// `None` for content that is not text.
#[derive(Default)]
pub struct TextCache(HashMap<Digest, (u64, Option<Arc<str>>)>);

impl TextCache {
    pub fn read(&mut self, objects: &Objects, files: Vec<(String, Digest)>, largest: u64) -> Result<Texts> {
        let (last, mut room, mut texts) = (std::mem::take(&mut self.0), TOTAL_BYTES, Texts::new());
        for (path, digest) in files {
            let known = last.get(&digest);
            let size = known.map_or_else(|| objects.size_of(digest), |(size, _)| Ok(Some(*size)))?;
            let Some(size) = size.filter(|size| *size <= largest.min(room)) else {
                texts.insert(path, None);
                continue;
            };
            let text = match known {
                Some((_, text)) => text.clone(),
                None => String::from_utf8(objects.get(digest)?).ok().filter(|text| !text.contains('\0')).map(Arc::from),
            };
            room -= size;
            self.0.insert(digest, (size, text.clone()));
            texts.insert(path, text);
        }
        Ok(texts)
    }
}
