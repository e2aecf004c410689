//! Cuts a list into its items as it arrives, so that only one item is in memory at a time.
//!
//! A page is limited by count and not by size, and the API server ignores even that limit for some
//! reads of its cache. serde can read only from a blocking source.

/// The depth of the items: inside the list's object, and inside its array.
const ITEM_DEPTH: usize = 2;

/// Takes the objects out of a list's only array, which is `items`.
#[derive(Default)]
pub struct ListReader {
    /// The list so far, without its items.
    envelope: Vec<u8>,
    /// The start of an item that began in an earlier chunk.
    item: Vec<u8>,
    depth: usize,
    is_in_items: bool,
    is_in_string: bool,
    is_escaped: bool,
}

impl ListReader {
    /// Shows `visit` each item that ends in this chunk.
    pub fn read<E>(
        &mut self,
        chunk: &[u8],
        mut visit: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut item_start = 0;
        for (index, &byte) in chunk.iter().enumerate() {
            let (was_in_items, was_in_item) = (self.is_in_items, self.is_in_item());
            self.advance(byte);
            if !was_in_items || !self.is_in_items {
                self.envelope.push(byte);
            } else if !was_in_item {
                item_start = index;
            } else if !self.is_in_item() {
                self.item.extend_from_slice(&chunk[item_start..=index]);
                visit(&self.item)?;
                self.item.clear();
            }
        }
        if self.is_in_item() {
            self.item.extend_from_slice(&chunk[item_start..]);
        }
        Ok(())
    }

    /// The list with an empty array. It is JSON only if the list arrived whole.
    pub fn into_envelope(self) -> Vec<u8> {
        self.envelope
    }

    fn is_in_item(&self) -> bool {
        self.is_in_items && self.depth > ITEM_DEPTH
    }

    fn advance(&mut self, byte: u8) {
        if self.is_in_string {
            self.is_in_string = self.is_escaped || byte != b'"';
            self.is_escaped = byte == b'\\' && !self.is_escaped;
            return;
        }
        match byte {
            b'"' => self.is_in_string = true,
            b'{' | b'[' => {
                self.depth += 1;
                self.is_in_items |= self.depth == ITEM_DEPTH && byte == b'[';
            }
            b'}' | b']' => {
                self.depth = self.depth.saturating_sub(1);
                self.is_in_items &= self.depth >= ITEM_DEPTH;
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_same_items_wherever_the_chunks_end() {
        let items = [r#"{"a":"]}\"\\","b":[{}]}"#, "{}", r#"{"items":[1]}"#];
        let list = format!(
            r#"{{"kind":"[","items":[{}],"metadata":{{}}}}"#,
            items.join(" ,")
        );
        for chunk_size in 1..=list.len() {
            let mut reader = ListReader::default();
            let mut found = Vec::new();
            for chunk in list.as_bytes().chunks(chunk_size) {
                let keep = reader.read(chunk, |item| {
                    String::from_utf8(item.to_vec()).map(|item| found.push(item))
                });
                keep.unwrap();
            }
            assert_eq!(found, items);
            assert_eq!(
                reader.into_envelope(),
                br#"{"kind":"[","items":[],"metadata":{}}"#
            );
        }
    }
}
